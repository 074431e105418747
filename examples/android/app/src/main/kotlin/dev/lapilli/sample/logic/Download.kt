package dev.lapilli.sample.logic

import dev.lapilli.ProgressListener
import java.io.File
import java.io.IOException
import java.net.HttpURLConnection
import java.net.URI
import java.security.MessageDigest
import java.util.concurrent.CancellationException

private const val TIMEOUT_MILLIS = 20_000

/** [target] is replaced only by a whole file, with the hash that the server states. An interrupt cancels it. */
fun download(address: String, target: File, progress: ProgressListener) {
    val partial = File("$target.part")
    try {
        val stated = statedHash(address)
        val found = connect(address) { connection ->
            if (connection.responseCode !=
                HttpURLConnection.HTTP_OK
            ) {
                throw IOException("the server answered ${connection.responseCode}")
            }
            save(connection, partial, progress)
        }
        if (stated != null && stated != found) throw IOException("the download is damaged; try again")
        if (!partial.renameTo(target)) throw IOException("cannot write $target")
    } finally {
        partial.delete()
    }
}

/** Hugging Face gives a large file's SHA-256 with its redirect. */
private fun statedHash(address: String): String? = connect(address) { connection ->
    connection.requestMethod = "HEAD"
    connection.instanceFollowRedirects = false
    connection.getHeaderField("X-Linked-Etag")?.trim('"')?.takeIf { it.length == 64 }
}

private fun <T> connect(address: String, use: (HttpURLConnection) -> T): T {
    val connection = runCatching { URI(address.trim()).toURL().openConnection() }.getOrNull() as? HttpURLConnection
        ?: throw IOException("$address is not a web address")
    connection.connectTimeout = TIMEOUT_MILLIS
    connection.readTimeout = TIMEOUT_MILLIS
    try {
        return use(connection)
    } finally {
        connection.disconnect()
    }
}

/** Gives the SHA-256 of what it saved. */
private fun save(connection: HttpURLConnection, file: File, progress: ProgressListener): String {
    val total = connection.getHeaderField("Content-Length")?.toLongOrNull()
    val digest = MessageDigest.getInstance("SHA-256")
    val buffer = ByteArray(1 shl 18)
    val input = connection.inputStream
    var done = 0L
    file.outputStream().use { output ->
        for (count in generateSequence { input.read(buffer).takeIf { it >= 0 } }) {
            if (Thread.currentThread().isInterrupted) throw CancellationException()
            output.write(buffer, 0, count)
            digest.update(buffer, 0, count)
            done += count
            if (total != null) progress.onProgress("downloading", done, total)
        }
    }
    if (total != null && done != total) throw IOException("the connection was lost; try again")
    return digest.digest().joinToString("") { "%02x".format(it) }
}

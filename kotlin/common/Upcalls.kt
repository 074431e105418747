package dev.lapilli

import java.nio.CharBuffer
import java.nio.charset.CodingErrorAction
import java.util.concurrent.CancellationException

/** A long call into the C library, as its callbacks see it. They run on the thread that made it. */
internal class Call(val options: Options, val owner: Handle? = null, val writer: TextListener? = null) {
    fun <T> run(work: () -> T): T {
        checkOutside()
        current.set(this)
        try {
            return work()
        } finally {
            current.remove()
        }
    }

    companion object {
        val current = ThreadLocal<Call>()

        /** The C library is in the middle of its work during a callback. */
        fun checkOutside() = check(current.get() == null) { "a progress or log listener cannot call Lapilli" }
    }
}

/** What kotlin/jni/call.c calls. */
internal object Upcalls {
    private val replacement = "\uFFFD".toByteArray()

    /** Half of a surrogate pair becomes U+FFFD, where the usual conversion would make it a question mark. */
    @JvmStatic
    fun utf8(text: String): ByteArray {
        val encoder = Charsets.UTF_8.newEncoder().onMalformedInput(CodingErrorAction.REPLACE).replaceWith(replacement)
        val encoded = encoder.encode(CharBuffer.wrap(text))
        return ByteArray(encoded.remaining()).also { encoded.get(it) }
    }

    @JvmStatic
    fun text(utf8: ByteArray): String = String(utf8, Charsets.UTF_8)

    /** [status] is a lap_status. */
    @JvmStatic
    fun fail(status: Int, sentence: String) {
        val message = sentence.replace("--tokenizer", "ModelOptions.tokenizer")
        throw when (status) {
            1 -> ArgumentException(message)
            2 -> FileException(message)
            3 -> FormatException(message)
            4 -> UnsupportedException(message)
            5 -> OutOfMemoryException(message)
            6 -> DeviceException(message)
            7 -> ContextFullException(message)
            8 -> Call.current.get()?.owner?.closedException() ?: CancellationException(message)
            9 -> NoTokenizerException(message)
            else -> LapilliException(message)
        }
    }

    @JvmStatic
    fun cancelled(): Boolean = Thread.currentThread().isInterrupted || Call.current.get()?.owner?.isClosed == true

    @JvmStatic
    fun progress(activity: String, done: Long, total: Long) {
        Call.current.get()?.options?.progress?.onProgress(activity, done, total)
    }

    @JvmStatic
    fun log(note: String) {
        Call.current.get()?.options?.log?.onText(note)
    }

    @JvmStatic
    fun write(text: String) {
        Call.current.get()?.writer?.onText(text)
    }
}

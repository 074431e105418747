@file:JvmName("Main")

package dev.lapilli

import java.io.File
import java.io.FileDescriptor
import java.io.FileOutputStream
import java.io.IOException
import kotlin.system.exitProcess

/** Without a UTF-8 locale the VM turns each byte past ASCII into U+FFFD, but Linux still has the bytes. */
private fun restore(arguments: List<String>): List<String> {
    val line = File("/proc/self/cmdline")
    if (arguments.none { '\uFFFD' in it } || !line.canRead()) return arguments
    val raw = line.readText().removeSuffix("\u0000").split('\u0000').takeLast(arguments.size)
    val ascii = { words: List<String> -> words.map { word -> word.filter { it < '\u0080' } } }
    return if (ascii(raw) == ascii(arguments)) raw else arguments // they may have come from an @file
}

private fun fail(message: String?, status: Int): Nothing {
    FileOutputStream(FileDescriptor.err).write("lapilli: $message\n".toByteArray())
    exitProcess(status)
}

/** `java -jar lapilli.jar MODEL PROMPT` prints a greedy answer. */
public fun main(arguments: Array<String>) {
    if (arguments.size != 2) fail("usage: java -jar lapilli.jar MODEL PROMPT", 2)
    val (path, prompt) = restore(arguments.asList())
    val out = FileOutputStream(FileDescriptor.out)
    try {
        val chat = Model.open(path).use { it.conversation(sampling = Sampling(temperature = 0f)) }
        val answer = chat.use { it.ask(prompt) { text -> out.write(text.toByteArray()) } }
        out.write('\n'.code)
        if (answer.stop == StopReason.CONTEXT_FULL) System.err.println("the answer has filled the context")
    } catch (failure: LapilliException) {
        fail(failure.message, 1)
    } catch (failure: IOException) {
        fail("cannot write to standard output: ${failure.message}", 1)
    }
}

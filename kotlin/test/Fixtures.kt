@file:JvmName("Fixtures")

package dev.lapilli.test

import dev.lapilli.Model
import dev.lapilli.ModelOptions
import dev.lapilli.Options
import dev.lapilli.Sampling
import dev.lapilli.Tokenizer
import org.junit.Assert.assertThrows
import org.junit.Assert.assertTrue
import java.io.File

/** One of the files that test_kotlin.py prepares. The ids and the texts among them come from transformers. */
fun file(name: String) = File(System.getProperty("files"), name)

fun ids(name: String) = file("$name.ids").readText().split(' ').map(String::toInt)

fun message(index: Int) = file("message$index.txt").readText()

fun cpu(contextLength: Int = 256) = Options(device = "cpu", contextLength = contextLength)

fun greedy(maxTokens: Int? = null) = Sampling(temperature = 0f, maxTokens = maxTokens)

/** Goes on until the context is full. */
fun endless() = Sampling(temperature = 0f, ignoreStopTokens = true)

fun tiny() = Tokenizer.open(file("tiny/tokenizer.json")).use { Model.open(file("tiny"), ModelOptions(it)) }

fun quantized() = Model.open(file("smollm2.gguf"))

fun isMapped(file: File) = file.canonicalPath in File("/proc/self/maps").readText()

inline fun <reified T : Throwable> assertFails(words: String = "", noinline work: () -> Unit) {
    val message = assertThrows(T::class.java) { work() }.message.orEmpty()
    assertTrue(message, words in message)
}

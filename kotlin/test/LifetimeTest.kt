package dev.lapilli.test

import dev.lapilli.ClosedException
import dev.lapilli.Model
import dev.lapilli.ModelOptions
import dev.lapilli.ProgressListener
import dev.lapilli.StopReason
import dev.lapilli.TextListener
import dev.lapilli.Tokenizer
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.delay
import kotlinx.coroutines.flow.take
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.launch
import kotlinx.coroutines.runBlocking
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Assert.assertTrue
import org.junit.Test
import java.util.concurrent.CancellationException
import kotlin.concurrent.thread

class LifetimeTest {
    @Test
    fun closingTwiceAndUseAfterClose() {
        val model = quantized()
        val chat = model.conversation(options = cpu())
        repeat(2) { listOf(chat, chat.session, model.tokenizer, model).forEach(AutoCloseable::close) }
        assertFails<ClosedException>("model") { model.session() }
        assertFails<ClosedException>("tokenizer") { model.tokenizer.encode("a") }
        assertFails<ClosedException>("session") { chat.ask("Hi") }
        assertFails<ClosedException> { runBlocking { chat.send("Hi").toList() } }
        assertFails<ClosedException> { chat.session.trim() }
        assertFalse(isMapped(file("smollm2.gguf")))
    }

    @Test
    fun aSessionOutlivesItsModelAndItsTokenizer() {
        val model = Tokenizer.open(file("smollm2")).use { Model.open(file("smollm2.gguf"), ModelOptions(it)) }
        model.use { it.session(cpu()) }.use { session ->
            assertEquals(" 4,", session.generate("1, 2, 3,", greedy(3)).text)
            assertTrue(isMapped(file("smollm2.gguf")))
        }
        assertFalse(isMapped(file("smollm2.gguf")))
    }

    @Test
    fun closingDuringAStreamEndsIt() {
        val model = quantized()
        val chat = model.conversation(sampling = endless(), options = cpu())
        assertFails<ClosedException> {
            runBlocking { chat.send("Hi").collect { listOf(model, chat).forEach(AutoCloseable::close) } }
        }
        assertFalse(isMapped(file("smollm2.gguf")))
    }

    @Test
    fun closingAtAnyMomentIsSafe() {
        repeat(150) { round ->
            val model = tiny()
            val session = model.session(cpu(2048))
            val failures = ArrayList<Throwable>()
            val workers = List(2) {
                thread {
                    runCatching { while (true) session.generate("Hello", endless()) }.onFailure {
                        synchronized(failures) {
                            failures +=
                                it
                        }
                    }
                }
            }
            Thread.sleep(round % 10L)
            listOf(session, session, model).map { thread { it.close() } }.plus(workers).forEach(Thread::join)
            assertEquals(List(2) { ClosedException::class }, failures.map { it::class })
        }
    }

    @Test
    fun cancellingStopsTheWorkAndKeepsWhatWasSaid() = quantized().use { model ->
        model.conversation(sampling = endless(), options = cpu()).use { chat ->
            val said = runBlocking { chat.send("Tell a story.").take(3).toList() }.joinToString("")
            assertEquals(StopReason.INTERRUPTED, chat.lastAnswer?.stop)
            assertTrue(chat.lastAnswer!!.tokens.size <= 5 && chat.messages.last().content.startsWith(said))
            chat.sampling = greedy(2)
            assertEquals(2, chat.ask("Go on.").tokens.size)
        }
    }

    @Test
    fun cancellingStopsALongPrompt() = quantized().use { model ->
        model.conversation(options = cpu(8000).copy(threads = 1, kernels = "reference")).use { chat ->
            runBlocking {
                val job = launch(Dispatchers.IO) { chat.send("word ".repeat(5000)).collect {} }
                while (chat.lastAnswer == null &&
                    Thread.getAllStackTraces().values.none { it.firstOrNull()?.methodName == "generatorNext" }
                ) {
                    delay(10)
                }
                job.cancelAndJoin()
            }
            assertEquals(emptyList<Int>(), chat.lastAnswer?.tokens)
            assertEquals(0, chat.messages.size)
        }
    }

    @Test
    fun loadingReportsProgressAndCanBeInterrupted() = quantized().use { model ->
        val interrupting = cpu().copy(progress = { _, _, _ -> Thread.currentThread().interrupt() })
        assertFails<CancellationException> { model.session(interrupting) }
        assertTrue(Thread.interrupted())

        val seen = ArrayList<Triple<String, Long, Long>>()
        val notes = ArrayList<String>()
        val options = cpu().copy(device = "auto", progress = { activity, done, total ->
            seen +=
                Triple(activity, done, total)
        }, log = { notes += it })
        model.session(options).use { assertEquals(it.placement.notes, notes) }
        assertTrue("$seen", seen.size > 1 && seen.last().run { first.startsWith("loading on") && second == third })
        assertTrue(notes.any { "auto chose" in it })
    }

    @Test
    fun listenersMayThrowAndMayNotCallBackIn() = tiny().use { model ->
        assertFails<IllegalStateException>("mine") {
            model.session(cpu().copy(progress = { _, _, _ -> error("mine") }))
        }
        assertFails<IllegalStateException>("mine") {
            model.session(cpu().copy(device = "auto", log = { error("mine") }))
        }
        assertFails<IllegalStateException>("cannot call") {
            model.session(cpu().copy(progress = ProgressListener { _, _, _ -> model.session() }))
        }
        model.session(cpu()).use { session ->
            assertFails<IllegalStateException>("mine") {
                session.generate("Hello", endless(), TextListener { error("mine") })
            }
            assertEquals(4, session.generate("Hello", endless().copy(maxTokens = 4)) { session.trim() }.tokens.size)
        }
    }

    @Test
    fun aTrimmedConversationCarriesOn() = Model.open(file("smollm2")).use { model ->
        model.conversation(sampling = greedy(), options = cpu()).use { chat ->
            chat.ask(message(0))
            chat.session.trim()
            assertEquals(ids("answer1"), chat.ask(message(2)).tokens)
        }
    }
}

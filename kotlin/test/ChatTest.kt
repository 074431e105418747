package dev.lapilli.test

import dev.lapilli.ArgumentException
import dev.lapilli.ContextFullException
import dev.lapilli.Message
import dev.lapilli.Model
import dev.lapilli.Sampling
import dev.lapilli.StopReason
import dev.lapilli.Tokenizer
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking
import org.junit.Assert.assertEquals
import org.junit.Assert.assertNotEquals
import org.junit.Assert.assertTrue
import org.junit.Test

class ChatTest {
    @Test
    fun twoTurnsGiveTheTokensOfTransformers() = Model.open(file("smollm2")).use { model ->
        model.conversation(sampling = greedy(), options = cpu()).use { chat ->
            val pieces = runBlocking { chat.send(message(0)).toList() }
            assertTrue(pieces.size > 1)
            assertEquals(message(1), pieces.joinToString(""))
            assertEquals(ids("answer0"), chat.lastAnswer?.tokens)

            val second = chat.ask(message(2))
            assertEquals(ids("answer1"), second.tokens)
            assertEquals(StopReason.STOP_TOKEN, second.stop)
            assertEquals(ids("prompt1").size, second.promptTokens)
            assertTrue(second.reusedTokens >= ids("prompt0").size && second.tokensPerSecond > 0)
            assertEquals((0..3).map(::message), chat.messages.map { it.content })
        }
    }

    @Test
    fun emojiAndNulSurvive() = Tokenizer.open(file("smollm2")).use { tokenizer ->
        val odd = file("odd.txt").readText()
        assertEquals(ids("odd"), tokenizer.encode(odd).asList())
        assertEquals(odd, tokenizer.decode(tokenizer.encode(odd, literal = true)))
        assertTrue(odd in tokenizer.prompt(listOf(Message.user(odd))).text)
        assertEquals(ids("prompt0"), tokenizer.prompt(listOf(Message.user(message(0)))).tokens.asList())
        assertEquals("a\uFFFDb", tokenizer.decode(tokenizer.encode("a\uD83Cb")))
        assertEquals("", tokenizer.decode(tokenizer.encode("")))
        assertFails<ArgumentException>("vocabulary") { tokenizer.decode(intArrayOf(tokenizer.vocabulary)) }
    }

    @Test
    fun anEmojiOfSeveralTokensArrivesWhole() = quantized().use { model ->
        val pieces = model.session(cpu()).use { runBlocking { it.stream("🌋".repeat(8), greedy(12)).toList() } }
        assertTrue("$pieces", "🌋" in pieces && pieces.none { '\uFFFD' in it.dropLast(1) })
    }

    @Test
    fun samplingIsHonoured() = quantized().use { model ->
        model.session(cpu()).use { session ->
            fun tokens(sampling: Sampling) = session.generate("Once upon a time", sampling.copy(maxTokens = 12)).tokens
            val hot = Sampling(temperature = 1.5f, seed = -7)
            assertEquals(tokens(hot), tokens(hot))
            assertNotEquals(tokens(hot), tokens(hot.copy(seed = 8)))
            for (narrow in listOf(
                hot.copy(topK = 1),
                hot.copy(topP = 0f),
                hot.copy(minP = 1f),
            )) {
                assertEquals(tokens(greedy()), tokens(narrow))
            }

            val stopped = session.generate("1, 2, 3,", greedy(20).copy(stop = listOf("6")))
            assertEquals(" 4, 5, " to StopReason.STOP_TEXT, stopped.text to stopped.stop)
            assertEquals(StopReason.MAX_TOKENS, session.generate("1, 2, 3,", greedy(2)).stop)
            assertFails<ArgumentException>("maxTokens") { session.generate("a", greedy(0)) }
            assertFails<ArgumentException> { session.generate("a", Sampling(temperature = Float.NaN)) }
            assertFails<ArgumentException> { session.generate(intArrayOf(-5)) }
        }
    }

    @Test
    fun aFullContextDropsTheOldestTurns() = quantized().use { model ->
        model.conversation("Be brief.", greedy(8), cpu(96)).use { chat ->
            repeat(6) { chat.ask("Name a colour, number $it.") }
            assertEquals(13, chat.messages.size)
            assertTrue(chat.droppedMessages in 2..10)
            assertFails<ContextFullException> { chat.ask("word ".repeat(200)) }
            assertEquals(13, chat.messages.size)

            chat.messages = emptyList()
            chat.sampling = endless()
            assertEquals(StopReason.CONTEXT_FULL, chat.ask("Hi").stop)
            assertEquals(0, chat.droppedMessages)
        }
    }

    @Test
    fun threadsTakeTurns() = quantized().use { model ->
        model.conversation(sampling = greedy(4), options = cpu()).use { chat ->
            runBlocking { List(3) { async(Dispatchers.IO) { chat.send("Hi").toList() } }.awaitAll() }
            assertEquals(List(3) { listOf("user", "assistant") }.flatten(), chat.messages.map { it.role })

            val prompts = listOf("1, 2, 3,", "a, b, c,")
            val together =
                runBlocking {
                    prompts.map { async(Dispatchers.IO) { chat.session.generate(it, greedy(4)).text } }.awaitAll()
                }
            assertEquals(prompts.map { chat.session.generate(it, greedy(4)).text }, together)
        }
    }
}

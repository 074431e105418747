package dev.lapilli.test

import dev.lapilli.ArgumentException
import dev.lapilli.FormatException
import dev.lapilli.Message
import dev.lapilli.Model
import org.junit.Assert.assertEquals
import org.junit.Assert.assertTrue
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.File

class StateTest {
    @get:Rule
    val folder = TemporaryFolder()

    private val state get() = File(folder.root, "🌋.state")

    @Test
    fun aConversationGoesOnAsUnderTransformers() {
        Model.open(file("smollm2")).use { model ->
            model.conversation(sampling = greedy(), options = cpu()).use { chat ->
                chat.variables = "{\"unused\": 1}"
                chat.ask(message(0))
                chat.saveState(state)
            }
        }
        Model.open(file("smollm2")).use { model ->
            model.conversation("replaced", greedy(), cpu(512)).use { chat ->
                chat.loadState(state)
                assertEquals(listOf(Message.user(message(0)), Message.assistant(message(1))), chat.messages)
                assertEquals("{\"unused\": 1}", chat.variables)
                val second = chat.ask(message(2))
                assertEquals(ids("answer1"), second.tokens)
                assertTrue(second.reusedTokens >= ids("prompt0").size)
            }
        }
    }

    @Test
    fun droppedMessagesStayDropped() = quantized().use { model ->
        model.conversation(sampling = greedy(4), options = cpu(128)).use { chat ->
            while (chat.droppedMessages == 0) chat.ask("Say a word \u0000.")
            chat.saveState(state)
            model.conversation(sampling = greedy(4), options = cpu(128)).use { other ->
                other.loadState(state)
                assertEquals(chat.messages to chat.droppedMessages, other.messages to other.droppedMessages)
                assertEquals(chat.ask("More.").reusedTokens, other.ask("More.").reusedTokens)
            }
        }
    }

    @Test
    fun aSessionResumesAfterTrimmingAndRefusesWrongFiles() = tiny().use { model ->
        val prompt = IntArray(20) { it }
        val first = model.session(cpu()).use { it.generate(prompt, greedy(4)).also { _ -> it.saveState(state) } }
        model.session(cpu()).use { session ->
            session.trim()
            session.loadState(state)
            val second = session.generate(prompt, greedy(4))
            assertEquals(first.tokens to 19, second.tokens to second.reusedTokens)
            quantized().use { other ->
                other.session(cpu()).use { assertFails<ArgumentException>("another model") { it.loadState(state) } }
            }
            state.writeBytes(state.readBytes().copyOf(100))
            assertFails<FormatException>("cut short") { session.loadState(state) }
        }
    }
}

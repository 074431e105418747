package dev.lapilli

import kotlinx.coroutines.flow.Flow
import java.io.File
import java.util.concurrent.locks.ReentrantLock

/**
 * A chat with a model. It answers one message at a time, and others wait. An answer that is cut short stays in
 * [messages] as far as it came, and a message that got no answer does not.
 */
public class Conversation internal constructor(
    /** For its placement, and to trim it. It is closed with the conversation. */
    public val session: Session,
    start: List<Message>,
    @Volatile public var sampling: Sampling,
) : AutoCloseable {
    private class History(val messages: List<Message>, val dropped: Int = 0) {
        val preamble = if (messages.firstOrNull()?.role == "system") 1 else 0
    }

    private val answering = ReentrantLock(true)

    @Volatile
    private var history = History(start)

    /** Set them to restore a conversation or to start anew. An answer in progress is then not added. */
    public var messages: List<Message>
        get() = history.messages
        set(value) = synchronized(this) { history = History(value.toList()) }

    /** The oldest messages that no longer fit the context, which the model does not see. A system message stays. */
    public val droppedMessages: Int get() = history.dropped

    /** A JSON object with more for the chat template, such as {"enable_thinking": false}. */
    @Volatile
    public var variables: String? = null

    /** Jinja to use in place of the model's own chat template. */
    @Volatile
    public var template: String? = null

    @Volatile
    public var lastAnswer: Answer? = null
        private set

    /** The pieces of the answer. The message is sent when this is collected, and cancelling that stops the work. */
    public fun send(text: String): Flow<String> = streamOf { ask(text, it) }

    /** The same on the calling thread. An interrupt stops the work, and so does what the [listener] throws. */
    @JvmOverloads
    public fun ask(text: String, listener: TextListener? = null): Answer {
        check(!answering.isHeldByCurrentThread) { "a conversation cannot be asked from its own listener" }
        return answering.interruptibly { answer(Message.user(text), sampling.copy(), listener) }
    }

    /**
     * Writes the [messages], the [variables] and the session's cache to a private file, after any answer in progress.
     * The cache holds the last prompt, so to leave nothing of a conversation on disk, delete the file.
     */
    public fun saveState(file: File): Unit = answering.interruptibly {
        val now = history
        session.save(file, now.messages, now.dropped, variables)
    }

    /** Goes on with the conversation in such a file, in place of this one. After a failure this one is unchanged. */
    public fun loadState(file: File): Unit = answering.interruptibly {
        val saved = session.load(file)
        variables = saved.variables
        synchronized(this) { history = History(saved.messages, saved.dropped) }
    }

    override fun close(): Unit = session.close()

    private fun answer(question: Message, sampling: Sampling, listener: TextListener?): Answer {
        val before = history
        val seen = before.messages.take(before.preamble) + before.messages.drop(before.preamble + before.dropped)
        val prompt = fit(seen + question, sampling.maxTokens)
        val draft = Draft(prompt.tokens.size, isChat = true)
        try {
            session.generate(prompt.tokens, sampling, draft, listener)
        } finally {
            val answer = draft.answer().also { lastAnswer = it }
            val after = before.messages + question + Message.assistant(answer.text)
            synchronized(this) {
                if (answer.text.isNotEmpty() &&
                    history === before
                ) {
                    history = History(after, before.dropped + prompt.droppedMessages)
                }
            }
        }
        return draft.answer()
    }

    // A quarter of the context is kept for the answer. Dropping a turn means reading the rest again, so when one
    // must go, enough go to free half.
    private fun fit(messages: List<Message>, maxTokens: Int?): Prompt = session.withTokenizer { tokenizer ->
        val length = session.placement.contextLength
        fun within(tokens: Int) = tokenizer.prompt(messages, maxOf(tokens, 1), variables, template)
        try {
            val roomy = within(length - minOf(maxTokens ?: length, length / 4).coerceAtLeast(0))
            if (roomy.droppedMessages == 0) roomy else within(length / 2)
        } catch (_: ContextFullException) {
            within(length)
        }
    }
}

package dev.lapilli

import java.io.File

/** One turn of a conversation. Special tokens that are spelled out in [content] stay plain text. */
public data class Message(val role: String, val content: String) {
    public companion object {
        @JvmStatic
        public fun system(content: String): Message = Message("system", content)

        @JvmStatic
        public fun user(content: String): Message = Message("user", content)

        @JvmStatic
        public fun assistant(content: String): Message = Message("assistant", content)
    }
}

/** What a chat template made of some messages, less the oldest [droppedMessages]. */
public class Prompt private constructor(tokens: Any, public val text: String, public val droppedMessages: Int) {
    public val tokens: IntArray = tokens as IntArray
}

/** Turns text into token ids and back. Threads may share it. */
public class Tokenizer private constructor(internal val handle: Handle) : AutoCloseable {
    /** One more than the largest id. */
    public val vocabulary: Int = Native.tokenizerVocabulary(handle.address)

    /** Puts a BOS first if the tokenizer asks for one. With [literal], special tokens in the text stay text. */
    @JvmOverloads
    public fun encode(text: String, bos: Boolean = true, literal: Boolean = false): IntArray =
        handle.use { Native.encode(it, text, bos, literal) }

    /** Special tokens give no text, and bytes that can be no character give U+FFFD. */
    public fun decode(tokens: IntArray): String {
        demand(tokens.all { it in 0 until vocabulary }) { "a token id is outside the vocabulary of $vocabulary" }
        return handle.use { Native.decode(it, tokens) }
    }

    /**
     * Applies the tokenizer's chat template, or the Jinja of [template], with the JSON object [variables]. Past
     * [maxTokens], unless that is 0, the oldest turns are left out.
     */
    @JvmOverloads
    public fun prompt(
        messages: List<Message>,
        maxTokens: Int = 0,
        variables: String? = null,
        template: String? = null,
    ): Prompt = handle.use { Native.prompt(it, template, messages, variables, maxTokens) }

    override fun close(): Unit = handle.close()

    internal fun share() = Tokenizer(handle.share())

    public companion object {
        /** A tokenizer's own file, or a model that has one. */
        @JvmStatic
        public fun open(path: String): Tokenizer = open(path, emptyList())

        @JvmStatic
        public fun open(file: File): Tokenizer = open(file.path)

        /** Such a file, and then those that go with it, such as tokenizer_config.json. */
        @JvmStatic
        public fun open(assets: List<Asset>): Tokenizer = open(null, assets)

        internal fun open(path: String?, assets: List<Asset>) =
            Tokenizer(Handle("tokenizer", Native.tokenizerOpen(path, assets), free = Native::tokenizerClose))
    }
}

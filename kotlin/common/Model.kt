package dev.lapilli

import java.io.File

public data class ModelInfo(
    val name: String,
    val architecture: String,
    val format: String,
    /** 0 for an ExecuTorch program, which does not say. */
    val parameters: Long,
    val weightBytes: Long,
    val trainedContext: Int,
)

/**
 * A language model's weights, mapped from its files. Threads may share it, and so do its sessions and
 * conversations, which go on working after it is closed.
 */
public class Model private constructor(internal val handle: Handle, private val ownTokenizer: Result<Tokenizer>) :
    AutoCloseable {
    public val info: ModelInfo = Native.modelInfo(handle.address)
    private val sampling = Native.modelSampling(handle.address)

    // The one that users see is another, so that closing it takes nothing from the model.
    private val lentTokenizer = ownTokenizer.map { it.share() }

    /** Closed with the model. Throws [NoTokenizerException] if there is none. */
    public val tokenizer: Tokenizer get() = lentTokenizer.getOrThrow()

    /** Brings the weights to a device. That takes seconds, and an interrupt of the thread cancels it. */
    @JvmOverloads
    public fun session(options: Options = Options()): Session = handle.use { model ->
        val given = options.copy()
        val shared = ownTokenizer.map { it.share() }
        shared.getOrNull().closeOnFailure {
            val context = Call(given).run { Native.contextCreate(model, given) }
            Session(Handle("session", context, handle, free = Native::contextFree), given, shared, sampling, model)
        }
    }

    /** A conversation with a [session] of its own. */
    @JvmOverloads
    public fun conversation(
        system: String? = null,
        sampling: Sampling = Sampling(),
        options: Options = Options(),
    ): Conversation {
        ownTokenizer.getOrThrow()
        return Conversation(session(options), listOfNotNull(system?.let(Message::system)), sampling)
    }

    override fun close() {
        handle.close()
        ownTokenizer.getOrNull()?.close()
        lentTokenizer.getOrNull()?.close()
    }

    public companion object {
        /** A GGUF file, a Hugging Face or Meta folder, or an ExecuTorch program. */
        @JvmStatic
        @JvmOverloads
        public fun open(path: String, options: ModelOptions = ModelOptions()): Model = open(path, emptyList(), options)

        @JvmStatic
        @JvmOverloads
        public fun open(file: File, options: ModelOptions = ModelOptions()): Model = open(file.path, options)

        /** A GGUF file's parts in order, or an ExecuTorch program and then its data files. */
        @JvmStatic
        @JvmOverloads
        public fun open(assets: List<Asset>, options: ModelOptions = ModelOptions()): Model =
            open(null, assets.toList(), options)

        private fun open(path: String?, assets: List<Asset>, options: ModelOptions): Model {
            val handle =
                Handle("model", Native.modelOpen(path, assets, options), memory = assets, free = Native::modelClose)
            return handle.closeOnFailure {
                val tokenizer =
                    options.tokenizer?.let { Result.success(it.share()) } ?: findTokenizer(handle, path, assets)
                tokenizer.getOrNull().closeOnFailure {
                    tokenizer.onSuccess { Native.modelCheckTokenizer(handle.address, it.handle.address) }
                    Model(handle, tokenizer)
                }
            }
        }

        private fun findTokenizer(model: Handle, path: String?, assets: List<Asset>): Result<Tokenizer> = try {
            if (path == null && Native.modelInfo(model.address).format != "gguf") {
                throw NoTokenizerException("${assets[0].name} has no tokenizer; give one with ModelOptions.tokenizer")
            }
            Result.success(Tokenizer.open(path, assets.take(1)))
        } catch (missing: NoTokenizerException) {
            Result.failure(missing)
        }
    }
}

package dev.lapilli

import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.channels.trySendBlocking
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.buffer
import kotlinx.coroutines.flow.channelFlow
import kotlinx.coroutines.runInterruptible
import java.io.File
import kotlin.concurrent.withLock

public enum class StopReason {
    /** By cancellation, or by a failure. */
    INTERRUPTED,
    STOP_TOKEN,
    MAX_TOKENS,
    CONTEXT_FULL,
    STOP_TEXT,
}

/** A generated text, and how it came about. */
public data class Answer(
    val text: String,
    val tokens: List<Int>,
    val stop: StopReason,
    val promptTokens: Int,
    /** Those of the prompt that the KV cache held already. */
    val reusedTokens: Int,
    /** The time to the first token. */
    val prefillSeconds: Double,
    /** Over the tokens after the first; 0 if there are none. */
    val tokensPerSecond: Double,
)

/** [stop] is a lap_stop_reason, and the ordinal of a [StopReason]. */
internal class Piece(val token: Int, val text: String, val stop: Int, val reused: Int)

/** The conversation in a saved state. */
internal class SavedChat private constructor(messages: Any, val dropped: Int, val variables: String?) {
    val messages = (messages as List<*>).map { it as Message }
}

/** An [Answer] as it grows. A chat's answer loses the space that starts it. */
internal class Draft(private val promptTokens: Int, private val isChat: Boolean) {
    private val text = StringBuilder()
    private val tokens = ArrayList<Int>()
    private val start = System.nanoTime()
    private var first = start
    private var last = start
    private var latest: Piece? = null

    /** Gives the text that is new. */
    fun add(piece: Piece): String {
        val new = if (isChat && latest == null) piece.text.removePrefix(" ") else piece.text
        if (latest == null) first = System.nanoTime()
        if (piece.token >= 0) {
            tokens += piece.token
            last = System.nanoTime()
        }
        latest = piece
        text.append(new)
        return new
    }

    fun answer() = Answer(
        text.toString(),
        tokens.toList(),
        StopReason.entries[latest?.stop ?: 0],
        promptTokens,
        latest?.reused ?: 0,
        (first - start) * 1e-9,
        if (tokens.size > 1) (tokens.size - 1) / ((last - first) * 1e-9) else 0.0,
    )
}

/** Runs blocking [work] for each collector. Cancellation interrupts it, and it is never more than a piece ahead. */
internal fun streamOf(work: (TextListener) -> Unit): Flow<String> = channelFlow {
    runInterruptible(Dispatchers.IO) { work { trySendBlocking(it).getOrThrow() } }
}.buffer(Channel.RENDEZVOUS)

/** A model at work on a device, with a KV cache. Each call takes a whole prompt, and computes what is new in it. */
public class Session internal constructor(
    handle: Handle,
    options: Options,
    internal val tokenizer: Result<Tokenizer>,
    private val usualSampling: DefaultSampling,
    private val model: Long, // which the handle keeps open
) : OnDevice(handle, options) {
    override val placement: Placement get() = compute(Native::contextPlacement)

    override fun trim(): Unit = compute(Native::contextTrim)

    /** Continues a text, with no chat template. Cancelling the collector stops the work. */
    @JvmOverloads
    public fun stream(prompt: String, sampling: Sampling = Sampling()): Flow<String> =
        streamOf { generate(prompt, sampling, it) }

    /** The same on the calling thread. What the [listener] throws stops the work. */
    @JvmOverloads
    public fun generate(prompt: String, sampling: Sampling = Sampling(), listener: TextListener? = null): Answer =
        generate(withTokenizer { it.encode(prompt) }, sampling, listener)

    /** Continues token ids. Without a tokenizer, the answer has only ids. */
    @JvmOverloads
    public fun generate(prompt: IntArray, sampling: Sampling = Sampling(), listener: TextListener? = null): Answer =
        Draft(prompt.size, isChat = false).also { generate(prompt, sampling, it, listener) }.answer()

    /** Writes the tokens and their cache to a private file. Call it before [trim], which leaves only the tokens. */
    public fun saveState(file: File): Unit = save(file, emptyList(), 0, null)

    /** Resumes from such a file, on any device: the next prompt reuses what it shares with the saved tokens. */
    public fun loadState(file: File) {
        load(file)
    }

    /** Checks the device against the CPU reference, node by node and on the whole model. */
    public fun verify(): Verification = compute(Native::contextVerify)

    /** Times random tokens; by default 512 of [prefill] and 128 of [decode], or as many as fit. -1 skips either. */
    @JvmOverloads
    public fun bench(prefill: Int = 0, decode: Int = 0, depth: Int = 0, repeats: Int = 5): Speed =
        compute { Native.contextBench(it, prefill, decode, depth, repeats) }

    override fun close() {
        super.close()
        tokenizer.getOrNull()?.close()
    }

    internal fun save(file: File, messages: List<Message>, dropped: Int, variables: String?): Unit =
        compute { Native.contextSave(it, file.path, messages, dropped, variables) }

    internal fun load(file: File): SavedChat = compute { Native.contextLoad(it, model, file.path) }

    internal fun <T> withTokenizer(work: (Tokenizer) -> T): T = handle.use { work(tokenizer.getOrThrow()) }

    // The turn is taken for each token, so that a listener or another thread may use the session meanwhile.
    internal fun generate(prompt: IntArray, sampling: Sampling, draft: Draft, listener: TextListener?): Unit =
        handle.use {
            val options = GenerateOptions(sampling, usualSampling)
            val words = tokenizer.getOrNull()?.share()
            val generator = words.closeOnFailure {
                compute { Native.generatorCreate(it, words?.handle?.address ?: 0, prompt, options) }
            }
            try {
                do {
                    val piece = compute { Native.generatorNext(generator) }
                    val text = draft.add(piece)
                    if (text.isNotEmpty()) listener?.onText(text)
                } while (piece.stop == 0)
            } finally {
                turn.withLock { Native.generatorFree(generator) }
                words?.close()
            }
        }
}

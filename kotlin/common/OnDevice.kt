package dev.lapilli

import java.util.concurrent.CancellationException
import java.util.concurrent.locks.ReentrantLock

/** Where the work runs. Recovering from a device's failure may change it. */
public class Placement private constructor(
    device: Any,
    public val kernels: String,
    /** In tokens; 0 for a program. */
    public val contextLength: Int,
    /** In the last step. */
    public val nodes: Int,
    /** Those of them that ran on another device. */
    public val fallbackNodes: Int,
    /** Sentences on what was chosen, and on what was recovered from. */
    public val notes: List<String>,
) {
    public val device: Device = device as Device
}

/**
 * Something at work on a device. Threads may share it, and take turns. A call that computes ends with
 * [CancellationException] when its thread is interrupted, and with [ClosedException] when the object is closed.
 */
public sealed class OnDevice(internal val handle: Handle, private val options: Options) : AutoCloseable {
    internal val turn = ReentrantLock(true)

    /** Waits for the step in progress. */
    public abstract val placement: Placement

    /** Gives back the memory and the threads, after the step in progress. The next call loads the weights again. */
    public abstract fun trim()

    /** Returns at once, and the memory is freed when any call in progress has stopped. */
    override fun close(): Unit = handle.close()

    internal fun <T> compute(work: (Long) -> T): T = handle.use { address ->
        turn.interruptibly { Call(options, handle).run { work(address) } }
    }
}

internal inline fun <T> ReentrantLock.interruptibly(work: () -> T): T {
    try {
        lockInterruptibly()
    } catch (_: InterruptedException) {
        Thread.currentThread().interrupt()
        throw CancellationException("the run was cancelled")
    }
    try {
        return work()
    } finally {
        unlock()
    }
}

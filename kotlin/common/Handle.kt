package dev.lapilli

/**
 * Owns an object of the C library. Closing only marks it. It is freed when no call is using it and no other
 * object needs it, so that no order of closing, on any thread, can leave C with freed memory.
 *
 * A handle is made within [use] of its [parent]. [memory] is whatever the C object reads from the VM.
 */
internal class Handle(
    private val what: String,
    val address: Long,
    private val parent: Handle? = null,
    private var memory: Any? = null,
    private val free: (Long) -> Unit = {},
) : AutoCloseable {
    private var users = 1

    @Volatile
    var isClosed = false
        private set

    init {
        parent?.let { synchronized(it) { it.users++ } }
    }

    fun closedException(): ClosedException? = if (isClosed) ClosedException("the $what is closed") else null

    fun <T> use(work: (Long) -> T): T {
        Call.checkOutside()
        synchronized(this) {
            closedException()?.let { throw it }
            users++
        }
        try {
            return work(address)
        } finally {
            release()
        }
    }

    /** Another owner of the same object, which is closed on its own. */
    fun share(): Handle = use { Handle(what, it, parent = this) }

    override fun close() {
        synchronized(this) {
            if (isClosed) return
            isClosed = true
        }
        release()
    }

    private fun release() {
        if (synchronized(this) { --users } > 0) return
        free(address)
        memory = null
        parent?.release()
    }
}

/** Closes what was opened for an object that could not be made after all. */
internal inline fun <T> AutoCloseable?.closeOnFailure(make: () -> T): T {
    try {
        return make()
    } catch (failure: Throwable) {
        this?.close()
        throw failure
    }
}

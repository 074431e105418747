package dev.lapilli

public data class Device(
    /** Such as "cpu" or "vulkan:0", as [Options.device] takes it. */
    val id: String,
    val name: String,
    /** "cpu", "gpu", "npu", or "software" for a GPU driver that computes on the CPU. */
    val kind: String,
    val driver: String,
    /** For [Options.kernels], the default last. */
    val kernelSets: List<String>,
    val memoryBytes: Long,
    /** The CPU's; 0 for any other. */
    val threads: Int,
)

/** What can be asked without a model. */
public object Lapilli {
    @JvmStatic
    public val version: String get() = Native.version()

    /** The CPU, and then every usable GPU and NPU. */
    @JvmStatic
    public fun devices(): List<Device> = Native.devices()

    /**
     * Checks the kernels of every device, or of the one that [options] names, and verifies and times a [model] on
     * each. That takes minutes, and an interrupt cancels it. The [listener] gets the page as it grows. With a
     * [filter], only the kernel cases with that text in their name run.
     */
    @JvmStatic
    @JvmOverloads
    public fun report(
        model: Model? = null,
        options: Options = Options(),
        filter: String? = null,
        listener: TextListener? = null,
    ): Report {
        fun of(address: Long) =
            write(options, model?.handle, listener) { Native.report(it, filter, address, 0, null, emptyList()) }
        return model?.handle?.use(::of) ?: of(0)
    }

    /** The same for one of a program's methods. */
    @JvmStatic
    @JvmOverloads
    public fun report(
        program: Program,
        inputs: List<Tensor>,
        method: String? = null,
        options: Options = Options(),
        filter: String? = null,
        listener: TextListener? = null,
    ): Report = program.handle.use {
        write(options, program.handle, listener) {
            Native.report(it, filter, 0, program.module, method, inputs.map(Tensor::raw))
        }
    }

    private fun write(options: Options, subject: Handle?, listener: TextListener?, work: (Options) -> Boolean): Report {
        val page = StringBuilder()
        val call = Call(options.copy(), subject) {
            page.append(it)
            listener?.onText(it)
        }
        val ok = call.run { work(call.options) }
        return Report(page.toString(), ok)
    }
}

package dev.lapilli

import java.io.File

/** An ExecuTorch, LiteRT or ONNX model at work on a device. Its mutable state lasts from run to run. */
public class Program private constructor(
    handle: Handle,
    options: Options,
    internal val module: Long,
    public val methods: List<Method>,
) : OnDevice(handle, options) {
    override val placement: Placement get() = compute(Native::executorPlacement)

    /** Does nothing to a program with mutable state, which could not be computed again. */
    override fun trim(): Unit = compute(Native::executorTrim)

    /** Runs "forward", or else the first method. The inputs are read where they lie, and the outputs are new. */
    public fun run(vararg inputs: Tensor): List<Tensor> = run(inputs.asList(), null)

    /** The first run with each set of shapes compiles the method. */
    public fun run(inputs: List<Tensor>, method: String?): List<Tensor> =
        compute { Native.executorRun(it, method, inputs.map(Tensor::raw)).map(RawTensor::copy) }

    /** Checks one run against the CPU reference, node by node and as a whole. */
    @JvmOverloads
    public fun verify(inputs: List<Tensor>, method: String? = null): Verification =
        compute { Native.executorVerify(it, method, inputs.map(Tensor::raw)) }

    @JvmOverloads
    public fun bench(inputs: List<Tensor>, method: String? = null, repeats: Int = 5): Latency =
        compute { Native.executorBench(it, method, inputs.map(Tensor::raw), repeats) }

    public companion object {
        @JvmStatic
        @JvmOverloads
        public fun open(path: String, options: Options = Options(), files: ModelOptions = ModelOptions()): Program =
            open(path, emptyList(), options.copy(), files)

        @JvmStatic
        @JvmOverloads
        public fun open(file: File, options: Options = Options(), files: ModelOptions = ModelOptions()): Program =
            open(file.path, options, files)

        /** A program, and then its data files. */
        @JvmStatic
        @JvmOverloads
        public fun open(
            assets: List<Asset>,
            options: Options = Options(),
            files: ModelOptions = ModelOptions(),
        ): Program = open(null, assets.toList(), options.copy(), files)

        private fun open(path: String?, assets: List<Asset>, options: Options, files: ModelOptions): Program {
            val module =
                Handle("program", Native.moduleOpen(path, assets, files), memory = assets, free = Native::moduleClose)
            try {
                val methods = generateSequence(0, Int::inc).map { Native.moduleMethod(module.address, it) }.takeWhile {
                    it !=
                        null
                }.filterNotNull().toList()
                val executor = Call(options).run { Native.executorCreate(module.address, options) }
                return Program(
                    Handle("program", executor, module, free = Native::executorFree),
                    options,
                    module.address,
                    methods,
                )
            } finally {
                module.close() // the executor keeps it
            }
        }
    }
}

package dev.lapilli

public fun interface TextListener {
    public fun onText(text: String)
}

public fun interface ProgressListener {
    /** [activity] is such as "loading on cpu", which counts bytes, or "decode", which counts repeats. */
    public fun onProgress(activity: String, done: Long, total: Long)
}

/** Where and how to run. As in lap_context_options, null and 0 mean the default. A change affects only later uses. */
public data class Options(
    /** "auto" takes the faster of the CPU and the GPU. A named device, such as "cpu" or "vulkan", is used or fails. */
    var device: String = "auto",
    var contextLength: Int = 0,
    var threads: Int = 0,
    var batch: Int = 0,
    var kvCache: String? = null,
    var kernels: String? = null,
    /** "f16" lets a float model multiply in f16, which Arm CPUs and GPUs do faster. */
    var precision: String? = null,
    var strict: Boolean = false,
    var limits: String? = null,
    var gpuMemory: Long = 0,
    var submitMillis: Int = 0,
    var skipSelfCheck: Boolean = false,
    /** For compiled shaders and measurements; "" for none. By default within the app's cache, or else the user's. */
    var cacheFolder: String? = defaultCacheFolder(),
    /** This and [log] run on the working thread, and cannot call Lapilli. What they throw ends the call. */
    var progress: ProgressListener? = null,
    var log: TextListener? = null,
)

/** How to read a model's files. All but the first are for programs, as in lap_model_options. */
public data class ModelOptions(
    /** In place of the model's own. It may be closed as soon as the model is open. */
    var tokenizer: Tokenizer? = null,
    var dataPaths: List<String> = emptyList(),
    var weights: String? = null,
    var method: String? = null,
    /** Typical shapes for inputs with open sizes, such as "images=1x3x640x640". */
    var shapes: List<String> = emptyList(),
)

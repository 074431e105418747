package dev.lapilli

/** The functions of kotlin/jni. A Long is the address of an object of the C library, and [Handle] guards it. */
internal object Native {
    init {
        loadNativeLibrary()
    }

    external fun version(): String
    external fun devices(): List<Device>
    external fun report(
        options: Options,
        filter: String?,
        model: Long,
        module: Long,
        method: String?,
        inputs: List<RawTensor>,
    ): Boolean

    external fun tokenizerOpen(path: String?, assets: List<Asset>): Long
    external fun tokenizerClose(tokenizer: Long)
    external fun tokenizerVocabulary(tokenizer: Long): Int
    external fun encode(tokenizer: Long, text: String, bos: Boolean, literal: Boolean): IntArray
    external fun decode(tokenizer: Long, tokens: IntArray): String
    external fun prompt(
        tokenizer: Long,
        template: String?,
        messages: List<Message>,
        variables: String?,
        maxTokens: Int,
    ): Prompt

    external fun modelOpen(path: String?, assets: List<Asset>, options: ModelOptions): Long
    external fun modelClose(model: Long)
    external fun modelInfo(model: Long): ModelInfo
    external fun modelSampling(model: Long): DefaultSampling
    external fun modelCheckTokenizer(model: Long, tokenizer: Long)

    external fun contextCreate(model: Long, options: Options): Long
    external fun contextFree(context: Long)
    external fun contextTrim(context: Long)
    external fun contextPlacement(context: Long): Placement
    external fun contextVerify(context: Long): Verification
    external fun contextBench(context: Long, prefill: Int, decode: Int, depth: Int, repeats: Int): Speed
    external fun contextSave(context: Long, path: String, messages: List<Message>, dropped: Int, variables: String?)
    external fun contextLoad(context: Long, model: Long, path: String): SavedChat

    external fun generatorCreate(context: Long, tokenizer: Long, prompt: IntArray, options: GenerateOptions): Long
    external fun generatorFree(generator: Long)
    external fun generatorNext(generator: Long): Piece

    external fun moduleOpen(path: String?, assets: List<Asset>, options: ModelOptions): Long
    external fun moduleClose(module: Long)
    external fun moduleMethod(module: Long, index: Int): Method?

    external fun executorCreate(module: Long, options: Options): Long
    external fun executorFree(executor: Long)
    external fun executorTrim(executor: Long)
    external fun executorPlacement(executor: Long): Placement
    external fun executorRun(executor: Long, method: String?, inputs: List<RawTensor>): List<RawTensor>
    external fun executorVerify(executor: Long, method: String?, inputs: List<RawTensor>): Verification
    external fun executorBench(executor: Long, method: String?, inputs: List<RawTensor>, repeats: Int): Latency
}

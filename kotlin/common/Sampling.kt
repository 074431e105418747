package dev.lapilli

import kotlin.random.Random

/** How tokens are picked, as in lap_generate_options. Null takes the model's own setting, or else the usual one. */
public data class Sampling(
    /** 0 takes the likeliest token. */
    var temperature: Float? = null,
    /** By default there is no limit. */
    var maxTokens: Int? = null,
    /** Texts that end the answer, and are not given. */
    var stop: List<String> = emptyList(),
    /** By default a new one for each answer. */
    var seed: Long? = null,
    var topK: Int? = null,
    var topP: Float? = null,
    var minP: Float? = null,
    var repeatPenalty: Float? = null,
    var repeatWindow: Int = 0,
    var presencePenalty: Float = 0f,
    var frequencyPenalty: Float = 0f,
    var ignoreStopTokens: Boolean = false,
)

internal class DefaultSampling(
    val temperature: Float,
    val topK: Int,
    val topP: Float,
    val minP: Float,
    val repeatPenalty: Float,
)

/** A [Sampling] with nothing left open, as the C library reads it. */
internal class GenerateOptions(given: Sampling, usual: DefaultSampling) {
    val seed = given.seed ?: Random.nextLong()
    val maxTokens = given.maxTokens?.also { demand(it > 0) { "maxTokens is at least 1, or null for no limit" } } ?: 0
    val temperature = given.temperature ?: usual.temperature
    val topK = given.topK ?: usual.topK

    // 0 keeps only the likeliest token, where the C library takes it for no filter.
    val topP = if (given.topP == 0f) java.lang.Float.MIN_NORMAL else given.topP ?: usual.topP
    val minP = given.minP ?: usual.minP
    val repeatPenalty = given.repeatPenalty ?: usual.repeatPenalty
    val repeatWindow = given.repeatWindow
    val presencePenalty = given.presencePenalty
    val frequencyPenalty = given.frequencyPenalty
    val ignoreStopTokens = given.ignoreStopTokens
    val stop = given.stop.toList()
}

package dev.lapilli

/** How a device compares with the CPU reference. An error is a relative L2 distance. */
public class Verification private constructor(parts: Any, public val ok: Boolean) {
    /** One use of the model, such as "prefill". Its error is that of the whole model. */
    public data class Pass(
        val name: String,
        val ok: Boolean,
        val nodesChecked: Int,
        val nodesWrong: Int,
        val error: Double,
        val tolerance: Double,
    )

    /** [flaw] is "wrong", "unstable" or "overwrites". The names are null where only the whole model is wrong. */
    public data class Mismatch(
        val pass: String,
        val flaw: String,
        val operators: String?,
        val node: String?,
        val kernel: String?,
        val error: Double,
        val tolerance: Double,
    )

    public val passes: List<Pass> = (parts as List<*>).filterIsInstance<Pass>()

    /** The earliest first. */
    public val mismatches: List<Mismatch> = (parts as List<*>).filterIsInstance<Mismatch>()
}

/** In tokens a second: the means of the repeats, and their standard deviations. */
public data class Speed(
    val prefill: Double,
    val prefillDeviation: Double,
    val decode: Double,
    val decodeDeviation: Double,
)

/** In seconds. */
public data class Latency(val mean: Double, val deviation: Double, val fastest: Double)

/** A page for a bug report, with no folder, user name or serial number in it. [ok] says that every device was right. */
public data class Report(val markdown: String, val ok: Boolean)

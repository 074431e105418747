package dev.lapilli

import java.nio.ByteBuffer
import java.nio.ByteOrder

/** A function that a program exports. Each annotation goes with the input or the output at its index. */
public class Method private constructor(parts: Any, public val name: String) {
    private val lists = (parts as List<*>).map { it as List<*> }
    public val inputs: List<TensorType> = lists[0].map { (it as RawTensor).describe() }
    public val inputAnnotations: List<TensorAnnotation> = lists[1].map { it as TensorAnnotation }
    public val outputAnnotations: List<TensorAnnotation> = lists[2].map { it as TensorAnnotation }
}

/** What a file says of an input or an output. A quantized element stands for (element - zeroPoint) * scale. */
public class TensorAnnotation private constructor(
    parts: Any,
    public val name: String?,
    /** 0 unless it is quantized. */
    public val scale: Float,
    public val zeroPoint: Int,
) {
    /** A picture's value from 0 to 255 stands for (value - mean) / deviation: by channel, or one for all. */
    public val mean: List<Float> = floats((parts as List<*>)[0])
    public val deviation: List<Float> = floats((parts as List<*>)[1])

    /** Of the classes, by their indices. */
    public val labels: List<String> = (parts as List<*>).filterIsInstance<String>()

    private fun floats(view: Any?): List<Float> =
        (view as ByteBuffer).order(ByteOrder.nativeOrder()).asFloatBuffer().run { List(remaining()) { get(it) } }
}

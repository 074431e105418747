package dev.lapilli

import java.nio.ByteBuffer
import java.nio.ByteOrder

/** [code] is a lap_dtype. */
public enum class DataType(internal val code: Int, public val bytes: Int) {
    UINT8(0, 1),
    INT8(1, 1),
    INT16(2, 2),
    INT32(3, 4),
    INT64(4, 8),
    FLOAT16(5, 2),
    FLOAT32(6, 4),
    FLOAT64(7, 8),
    BOOL(11, 1),
    BFLOAT16(15, 2),
}

/** What a method takes. An open size is given as its bound or a typical one, and a plain number has no axes. */
public data class TensorType(val type: DataType, val shape: List<Long>) {
    internal fun bytes(): Int {
        val bytes = shape.fold(type.bytes.toDouble(), Double::times)
        demand(shape.all { it >= 0 } && bytes <= Int.MAX_VALUE) { "a tensor cannot have the shape $shape" }
        return bytes.toInt()
    }
}

/** Dense, row-major elements in a direct buffer. It shares the remaining bytes of the one that it is given. */
public class Tensor(public val type: DataType, shape: LongArray, data: ByteBuffer) {
    public val shape: List<Long> = shape.toList()
    private val elements = data.slice()

    /** A new view of the elements each time, in the machine's byte order. */
    public val data: ByteBuffer get() = elements.duplicate().order(ByteOrder.nativeOrder())

    init {
        val bytes = TensorType(type, this.shape).bytes()
        demand(data.isDirect) { "a tensor's buffer must be direct; use Tensor.allocate or ByteBuffer.allocateDirect" }
        demand(type.bytes == 1 || data.order() == ByteOrder.nativeOrder()) {
            "a tensor's buffer must have the machine's byte order; call order(ByteOrder.nativeOrder()) before filling it"
        }
        demand(data.remaining() == bytes) {
            "$this needs $bytes bytes, and its buffer has ${data.remaining()} remaining"
        }
    }

    public fun toFloatArray(): FloatArray {
        demand(type == DataType.FLOAT32) { "$this does not hold floats" }
        return data.asFloatBuffer().let { view -> FloatArray(view.remaining()).also { view.get(it) } }
    }

    override fun toString(): String = "${type.name.lowercase()}$shape"

    internal fun raw() = RawTensor(
        type.code,
        shape.size,
        allocate(Long.SIZE_BYTES * shape.size).apply {
            shape.forEach(::putLong)
        },
        elements,
    )

    public companion object {
        /** Zeros. */
        @JvmStatic
        public fun allocate(type: DataType, vararg shape: Long): Tensor =
            Tensor(type, shape, allocate(TensorType(type, shape.toList()).bytes()))

        /** A copy of the values. */
        @JvmStatic
        public fun of(values: FloatArray, vararg shape: Long): Tensor =
            Tensor(DataType.FLOAT32, shape, room(DataType.FLOAT32, values.size).apply { asFloatBuffer().put(values) })

        @JvmStatic
        public fun of(values: LongArray, vararg shape: Long): Tensor =
            Tensor(DataType.INT64, shape, room(DataType.INT64, values.size).apply { asLongBuffer().put(values) })

        private fun room(type: DataType, count: Int) = allocate(TensorType(type, listOf(count.toLong())).bytes())

        private fun allocate(bytes: Int) = ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder())
    }
}

/** A lap_array. One that comes from the C library looks into that library's memory, so it is copied at once. */
internal class RawTensor(val type: Int, val rank: Int, val shape: ByteBuffer, val data: ByteBuffer) {
    private constructor(
        views: List<*>,
        type: Int,
    ) : this(
        type,
        (views[0] as ByteBuffer).capacity() / Long.SIZE_BYTES,
        views[0] as ByteBuffer,
        views[1] as ByteBuffer,
    )

    private constructor(views: Any, type: Int) : this(views as List<*>, type)

    fun describe(): TensorType {
        val known =
            DataType.entries.find { it.code == type }
                ?: throw UnsupportedException("a tensor has PyTorch's scalar type $type")
        return TensorType(known, List(rank) { shape.order(ByteOrder.nativeOrder()).getLong(Long.SIZE_BYTES * it) })
    }

    fun copy(): Tensor = describe().let { Tensor.allocate(it.type, *it.shape.toLongArray()) }.also { it.data.put(data) }
}

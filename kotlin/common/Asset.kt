package dev.lapilli

import java.nio.ByteBuffer

/** A file that has no path. Its weights are used where they lie. [name] is the file's own, such as "model.gguf". */
public class Asset private constructor(
    public val name: String,
    private val buffer: ByteBuffer?,
    private val descriptor: Int,
    private val offset: Long,
    private val length: Long,
) {
    public companion object {
        /** The remaining bytes of a direct buffer, which must not change while a model uses them. */
        @JvmStatic
        public fun of(name: String, buffer: ByteBuffer): Asset {
            demand(buffer.isDirect) {
                "the buffer of $name is not direct; use ByteBuffer.allocateDirect or FileChannel.map"
            }
            demand(buffer.hasRemaining()) { "the buffer of $name has no bytes remaining; flip or rewind it" }
            return Asset(name, buffer.slice(), -1, 0, buffer.remaining().toLong())
        }

        /** A part of an open file; a [length] of 0 is the rest of it. The descriptor may be closed once it has been opened. */
        @JvmStatic
        @JvmOverloads
        public fun of(name: String, descriptor: Int, offset: Long = 0, length: Long = 0): Asset {
            demand(offset >= 0 && length >= 0) { "the offset and the length of $name cannot be negative" }
            return Asset(name, null, descriptor, offset, length)
        }
    }
}

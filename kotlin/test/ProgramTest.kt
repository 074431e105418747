package dev.lapilli.test

import dev.lapilli.ArgumentException
import dev.lapilli.Asset
import dev.lapilli.ClosedException
import dev.lapilli.DataType
import dev.lapilli.Lapilli
import dev.lapilli.ModelOptions
import dev.lapilli.Program
import dev.lapilli.Tensor
import org.junit.Assert.assertArrayEquals
import org.junit.Assert.assertEquals
import org.junit.Assert.assertTrue
import org.junit.Test
import java.nio.ByteBuffer
import java.nio.ByteOrder
import kotlin.math.abs

class ProgramTest {
    private fun buffer(name: String) = file(name).readBytes().let {
        ByteBuffer.allocateDirect(it.size).order(ByteOrder.nativeOrder()).put(it).apply { flip() }
    }

    private fun open() = Program.open(file("mobilenet.pte"), cpu())

    private fun input(program: Program) =
        Tensor(DataType.FLOAT32, program.methods.single().inputs.single().shape.toLongArray(), buffer("input.f32"))

    @Test
    fun itMatchesPyTorchAndItsOutputsOutliveIt() {
        val program = open()
        val input = input(program)
        val output = program.use {
            it.run(input).single().also { _ -> it.run(Tensor.allocate(input.type, *input.shape.toLongArray())) }
        }
        val expected = Tensor(DataType.FLOAT32, output.shape.toLongArray(), buffer("output.f32")).toFloatArray()
        assertArrayEquals(expected, output.toFloatArray(), 1e-4f * expected.maxOf(::abs))
        assertFails<ClosedException> { program.run(input) }
    }

    @Test
    fun itIsVerifiedTimedAndReported() = open().use { program ->
        val inputs = listOf(input(program))
        assertTrue(program.verify(inputs).run { ok && passes.single().nodesChecked > 10 && mismatches.isEmpty() })
        program.trim()
        assertTrue(program.bench(inputs, repeats = 2).run { fastest > 0 && fastest <= mean })
        assertEquals("cpu", program.placement.device.id)
        assertTrue(Lapilli.report(program, inputs, filter = "argmax").run { ok && "latency" in markdown })
    }

    @Test
    fun anOnnxModelTakesAnySize() {
        Program.open(file("model.onnx"), cpu(), ModelOptions(shapes = listOf("7x2"))).use { program ->
            val method = program.methods.single()
            assertEquals(listOf(7L, 2L), method.inputs.single().shape)
            assertEquals("x", method.inputAnnotations.single().name)
            assertEquals(listOf("ash", "🌋"), method.outputAnnotations.single().labels)
            val output = program.run(Tensor.of(floatArrayOf(-1f, 2f, 3f, -4f), 2, 2)).single()
            assertArrayEquals(floatArrayOf(0f, 2f, 3f, 0f), output.toFloatArray(), 0f)
        }
    }

    @Test
    fun aLiteRtModelTellsItsNormalization() {
        val bytes = buffer("face.tflite")
        Program.open(listOf(Asset.of("face.tflite", bytes)), cpu()).use { program ->
            val method = program.methods.single()
            assertEquals(listOf(127.5f) to listOf(127.5f), method.inputAnnotations.single().run { mean to deviation })
            val input = Tensor.allocate(DataType.FLOAT32, *method.inputs.single().shape.toLongArray())
            assertEquals(method.outputAnnotations.size, program.run(input).size)
        }
    }

    @Test
    fun wrongTensorsAreRefused() = open().use { program ->
        assertFails<ArgumentException> { program.run() }
        assertFails<ArgumentException> { program.run(Tensor.of(floatArrayOf(1f, 2f), 2)) }
        assertFails<ArgumentException> { program.run(Tensor.of(longArrayOf(), 0, 3)) }
        assertFails<ArgumentException> { program.run(Tensor.of(floatArrayOf(1f), *LongArray(40) { 1 })) }
        assertFails<ArgumentException>("backward") { program.run(listOf(input(program)), "backward") }
        assertFails<ArgumentException>("12 bytes") { Tensor.of(floatArrayOf(1f, 2f), 3) }
        assertFails<ArgumentException>("shape") { Tensor.allocate(DataType.INT8, -2, -2) }
        assertFails<ArgumentException>("shape") { Tensor.allocate(DataType.INT8, 1L shl 32, 1L shl 32) }
        assertFails<ArgumentException>("direct") { Tensor(DataType.INT8, longArrayOf(4), ByteBuffer.allocate(4)) }
        assertFails<ArgumentException>("byte order") {
            Tensor(DataType.FLOAT32, longArrayOf(1), ByteBuffer.allocateDirect(4))
        }
    }
}

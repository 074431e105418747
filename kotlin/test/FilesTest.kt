package dev.lapilli.test

import dev.lapilli.ArgumentException
import dev.lapilli.Asset
import dev.lapilli.DeviceException
import dev.lapilli.FileException
import dev.lapilli.FormatException
import dev.lapilli.Model
import dev.lapilli.NoTokenizerException
import dev.lapilli.Options
import org.junit.Assert.assertEquals
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.File
import java.nio.ByteBuffer

class FilesTest {
    @get:Rule
    val folder = TemporaryFolder()

    private fun count(model: Model) = model.use { it.session(cpu()) }.use { session ->
        System.gc() // which would free a buffer that nothing kept
        session.trim()
        session.generate("1, 2, 3,", greedy(3)).text
    }

    @Test
    fun fromAPartOfAnOpenFile() {
        val bytes = file("smollm2.gguf").readBytes()
        val archive = folder.newFile().apply { writeBytes(ByteArray(1236) + bytes + ByteArray(77)) }
        val model = archive.inputStream().use {
            val descriptor = File("/proc/self/fd").listFiles()!!.first { it.canonicalFile == archive.canonicalFile }
            Model.open(listOf(Asset.of("model.gguf", descriptor.name.toInt(), 1236, bytes.size.toLong())))
        }
        assertEquals(" 4,", count(model))
    }

    @Test
    fun fromMemory() {
        fun asset(bytes: ByteArray) = Asset.of(
            "model.gguf",
            ByteBuffer.allocateDirect(8 + bytes.size).apply {
                putLong(0).put(bytes).position(8)
            },
        )
        assertEquals(" 4,", count(Model.open(listOf(asset(file("smollm2.gguf").readBytes())))))
    }

    @Test
    fun aModelWithoutATokenizerTakesIds() =
        Model.open(file("tiny/model.gguf").copyTo(folder.root.resolve("a.gguf"))).use { model ->
            assertEquals("llama", model.info.architecture)
            assertFails<NoTokenizerException>("ModelOptions.tokenizer") { model.conversation() }
            assertEquals(
                3,
                model.session(cpu()).use {
                    it.generate(intArrayOf(5, 6), endless().copy(maxTokens = 3)).tokens.size
                },
            )
        }

    @Test
    fun failuresAreTypedAndHaveTheirSentences() {
        assertFails<FileException>("/none/🌋.gguf") { Model.open("/none/🌋.gguf") }
        assertFails<FormatException> { Model.open(folder.newFile("text.gguf").apply { writeText("Not a model") }) }
        assertFails<ArgumentException>("NUL") { Model.open("${file("tiny")}\u0000.gguf") }
        assertFails<ArgumentException> { Model.open(emptyList()) }
        assertFails<ArgumentException>("direct") { Asset.of("a.gguf", ByteBuffer.allocate(8)) }
        assertFails<ArgumentException>("remaining") { Asset.of("a.gguf", ByteBuffer.allocateDirect(0)) }
        assertFails<FileException> { Model.open(listOf(Asset.of("a.gguf", 9999))) }
        tiny().use { model ->
            assertFails<DeviceException>("vulkan:99") { model.session(Options("vulkan:99")) }
            assertFails<ArgumentException>("abacus") { model.session(Options("abacus")) }
            assertFails<ArgumentException> { model.session(cpu(-1)) }
            assertFails<ArgumentException>("f13") { model.session(cpu().copy(precision = "f13")) }
        }
    }
}

package dev.lapilli.test

import com.sun.net.httpserver.HttpServer
import dev.lapilli.Model
import dev.lapilli.Sampling
import dev.lapilli.sample.logic.Assistant
import dev.lapilli.sample.logic.State
import dev.lapilli.sample.logic.download
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.runBlocking
import org.junit.After
import org.junit.Assert.assertArrayEquals
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Assert.assertTrue
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import java.io.IOException
import java.net.InetSocketAddress
import java.security.MessageDigest
import java.util.concurrent.CancellationException

/** The logic of examples/android. Each wait is a new collector, as an activity is after the phone has turned. */
class SampleTest {
    @get:Rule
    val folder = TemporaryFolder()

    private val bytes = file("tiny/model.gguf").readBytes()

    // Like Hugging Face, it states the hash as it redirects.
    private val hub = HttpServer.create(InetSocketAddress("127.0.0.1", 0), 0).apply {
        createContext("/resolve") {
            it.responseHeaders["X-Linked-Etag"] =
                listOf(
                    MessageDigest.getInstance(
                        "SHA-256",
                    ).digest(bytes).joinToString("", "\"", "\"", transform = "%02x"::format),
                )
            it.responseHeaders["Location"] = listOf(it.requestURI.path.replace("resolve", "files"))
            it.sendResponseHeaders(302, -1)
            it.close()
        }
        createContext("/files") {
            if (it.requestMethod == "HEAD") return@createContext it.sendResponseHeaders(200, -1)
            val kind = it.requestURI.path.substringAfterLast('/')
            it.sendResponseHeaders(200, bytes.size.toLong())
            it.responseBody.use { body ->
                body.write(
                    if (kind ==
                        "damaged"
                    ) {
                        bytes.reversedArray()
                    } else {
                        bytes
                    },
                    0,
                    bytes.size - if (kind == "cut") 1000 else 0,
                )
            }
        }
        start()
    }

    private fun address(path: String) = "http://127.0.0.1:${hub.address.port}/$path"

    @After
    fun stopHub() = hub.stop(0)

    private fun assistant(sampling: Sampling = greedy()) =
        Assistant(CoroutineScope(SupervisorJob()), folder.root.resolve("report.md"), cpu(2048), sampling)

    private fun Assistant.until(condition: (State) -> Boolean = { !it.isBusy }) = runBlocking { state.first(condition) }

    @Test
    fun itChatsAndShowsTheDeviceAndTheSpeed() {
        val app = assistant()
        app.load { Model.open(file("smollm2")) }
        assertTrue(app.until().run { hasModel && "(cpu)" in status })
        for (turn in listOf(0, 2)) {
            app.send(message(turn))
            assertTrue("tokens/s" in app.until().status)
            app.trim()
            app.until()
        }
        assertEquals((0..3).map(::message), app.until().messages.map { it.content })

        app.load { Model.open("/none.gguf") }
        assertTrue(app.until().run { hasModel && "/none.gguf" in status && messages.size == 4 })
    }

    @Test
    fun theStopButtonKeepsWhatWasSaid() {
        val app = assistant(endless())
        app.load { quantized() }
        app.until()
        app.send("Tell a story.")
        val early = app.until { it.messages.size == 2 }.messages.last().content
        app.stop()
        assertTrue(app.until().run { status == "Stopped" && messages.last().content.startsWith(early) })
    }

    @Test
    fun theReportOutlivesTheProcess() {
        val app = assistant()
        app.load { tiny() }
        app.until()
        app.check("argmax")
        val report = app.until().report
        assertTrue(report, listOf("cases", "verify", "decode", "## Summary").all { it in report })
        assertEquals(report, assistant().state.value.report)
    }

    @Test
    fun aDownloadIsWholeOrLeavesTheOldFile() {
        val target = folder.newFile("model.gguf").apply { writeText("old") }
        for (wrong in listOf(
            address("resolve/damaged"),
            address("files/cut"),
            address("missing"),
            "${target.toURI()}",
            "no address",
        )) {
            assertFails<IOException> { download(wrong, target) { _, _, _ -> } }
        }
        assertFails<CancellationException> {
            download(address("resolve/whole"), target) { _, _, _ -> Thread.currentThread().interrupt() }
        }
        assertTrue(Thread.interrupted())
        assertEquals(listOf("old"), folder.root.listFiles()!!.map { it.readText() })

        var isPartial = true
        download(address("resolve/whole"), target) { _, done, total -> isPartial = done < total }
        assertArrayEquals(bytes, target.readBytes())
        assertFalse(isPartial)
    }
}

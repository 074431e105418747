package dev.lapilli.sample

import android.app.Application
import android.content.ComponentCallbacks2
import android.net.Uri
import dev.lapilli.Model
import dev.lapilli.openModel
import dev.lapilli.sample.logic.Assistant
import dev.lapilli.sample.logic.download
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.SupervisorJob
import java.io.File

/** Holds the model and the conversation, so that they outlive an activity that is recreated. */
class SampleApp : Application() {
    val assistant by lazy { Assistant(CoroutineScope(SupervisorJob()), File(filesDir, "report.md")) }
    private val settings by lazy { getSharedPreferences("settings", MODE_PRIVATE) }

    override fun onCreate() {
        super.onCreate()
        settings.getString(LAST_MODEL, null)?.let { open(Uri.parse(it)) }
    }

    fun open(uri: Uri) = assistant.load { contentResolver.openModel(uri).also { remember(uri) } }

    fun fetch(address: String) = assistant.load { progress ->
        val file = File(filesDir, "model.gguf")
        download(address, file, progress)
        Model.open(file).also { remember(Uri.fromFile(file)) }
    }

    override fun onTrimMemory(level: Int) {
        super.onTrimMemory(level)
        if (level >= ComponentCallbacks2.TRIM_MEMORY_BACKGROUND) assistant.trim()
    }

    private fun remember(uri: Uri) = settings.edit().putString(LAST_MODEL, uri.toString()).apply()

    private companion object {
        const val LAST_MODEL = "last model"
    }
}

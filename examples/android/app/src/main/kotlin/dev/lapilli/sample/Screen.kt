package dev.lapilli.sample

import android.app.Activity
import android.view.View
import dev.lapilli.sample.logic.State
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Job
import kotlinx.coroutines.asCoroutineDispatcher
import kotlinx.coroutines.launch
import java.util.concurrent.Executor

/** An activity that keeps nothing, and shows the app's state while it is visible. */
abstract class Screen : Activity() {
    protected val app get() = application as SampleApp
    private var showing: Job? = null

    protected abstract fun show(state: State)

    protected inline fun <reified T : View> view(id: Int): T = T::class.java.cast(findViewById(id))

    override fun onStart() {
        super.onStart()
        showing = CoroutineScope(Executor(::runOnUiThread).asCoroutineDispatcher()).launch {
            app.assistant.state.collect {
                window.decorView.keepScreenOn = it.isBusy
                show(it)
            }
        }
    }

    override fun onStop() {
        showing?.cancel()
        super.onStop()
    }
}

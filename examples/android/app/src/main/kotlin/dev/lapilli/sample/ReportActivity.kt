package dev.lapilli.sample

import android.content.Intent
import android.os.Bundle
import android.widget.Button
import android.widget.TextView
import dev.lapilli.sample.logic.State

class ReportActivity : Screen() {
    override fun onCreate(saved: Bundle?) {
        super.onCreate(saved)
        setContentView(R.layout.report)
        view<Button>(R.id.run).setOnClickListener { app.assistant.run { if (state.value.isBusy) stop() else check() } }
        view<Button>(R.id.share).setOnClickListener {
            val intent = Intent(
                Intent.ACTION_SEND,
            ).setType("text/plain").putExtra(Intent.EXTRA_TEXT, app.assistant.state.value.report)
            startActivity(Intent.createChooser(intent, null))
        }
    }

    override fun show(state: State) {
        view<TextView>(R.id.status).text = if (state.isBusy || state.report.isNotEmpty()) state.status else ""
        view<TextView>(R.id.page).text = state.report
        view<Button>(R.id.run).setText(if (state.isBusy) R.string.stop else R.string.run)
        view<Button>(R.id.share).isEnabled = !state.isBusy && state.report.isNotEmpty()
    }
}

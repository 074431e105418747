package dev.lapilli.sample

import android.app.AlertDialog
import android.content.Intent
import android.os.Bundle
import android.widget.Button
import android.widget.EditText
import android.widget.ScrollView
import android.widget.TextView
import dev.lapilli.sample.logic.State

class ChatActivity : Screen() {
    private val message get() = view<EditText>(R.id.message)

    override fun onCreate(saved: Bundle?) {
        super.onCreate(saved)
        setContentView(R.layout.chat)
        view<Button>(R.id.pick).setOnClickListener { pick() }
        view<Button>(R.id.download).setOnClickListener { askForAddress() }
        view<Button>(R.id.check).setOnClickListener { startActivity(Intent(this, ReportActivity::class.java)) }
        view<Button>(R.id.send).setOnClickListener {
            if (app.assistant.state.value.isBusy) app.assistant.stop() else send()
        }
    }

    override fun show(state: State) {
        view<TextView>(R.id.status).text = state.status
        view<TextView>(R.id.transcript).text =
            state.messages.joinToString("\n\n") { if (it.role == "user") "> ${it.content}" else it.content }
        view<Button>(R.id.pick).isEnabled = !state.isBusy
        view<Button>(R.id.download).isEnabled = !state.isBusy
        view<Button>(R.id.send).isEnabled = state.isBusy || state.hasModel
        view<Button>(R.id.send).setText(if (state.isBusy) R.string.stop else R.string.send)
        view<ScrollView>(R.id.scroll).run { post { scrollTo(0, getChildAt(0).height) } }
    }

    override fun onActivityResult(request: Int, result: Int, data: Intent?) {
        val uri = data?.data ?: return
        contentResolver.takePersistableUriPermission(uri, Intent.FLAG_GRANT_READ_URI_PERMISSION)
        app.open(uri)
    }

    private fun send() {
        if (message.text.isBlank()) return
        app.assistant.send(message.text.toString())
        message.text.clear()
    }

    private fun pick() {
        val intent = Intent(Intent.ACTION_OPEN_DOCUMENT).addCategory(Intent.CATEGORY_OPENABLE).setType("*/*")
        startActivityForResult(intent.putExtra(Intent.EXTRA_LOCAL_ONLY, true), 0)
    }

    private fun askForAddress() {
        val address = EditText(this).apply { setText(R.string.default_model) }
        AlertDialog.Builder(this)
            .setTitle(R.string.download_title)
            .setView(address)
            .setPositiveButton(R.string.download) { _, _ -> app.fetch(address.text.toString()) }
            .setNegativeButton(android.R.string.cancel, null)
            .show()
    }
}

package dev.lapilli.sample.logic

import dev.lapilli.Conversation
import dev.lapilli.Lapilli
import dev.lapilli.LapilliException
import dev.lapilli.Message
import dev.lapilli.Model
import dev.lapilli.Options
import dev.lapilli.ProgressListener
import dev.lapilli.Sampling
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.Job
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.flow.StateFlow
import kotlinx.coroutines.flow.update
import kotlinx.coroutines.launch
import kotlinx.coroutines.runInterruptible
import java.io.File
import java.io.IOException

/** All that the two screens show. */
data class State(
    val status: String = "Pick or download a model",
    val messages: List<Message> = emptyList(),
    val report: String = "",
    val hasModel: Boolean = false,
    val isBusy: Boolean = false,
)

/**
 * The app without its screens, which come and go as the phone turns. It does one thing at a time, and is called
 * from one thread. The report is kept in [reportFile] as it grows, so that it outlives a driver that crashes.
 */
class Assistant(
    private val scope: CoroutineScope,
    private val reportFile: File,
    options: Options = Options(),
    private val sampling: Sampling = Sampling(),
) {
    private val current = MutableStateFlow(State(report = if (reportFile.exists()) reportFile.readText() else ""))
    val state: StateFlow<State> = current

    private val progress =
        ProgressListener { activity, done, total -> say("$activity: ${100 * done / maxOf(total, 1)}%") }
    private val options = options.copy(progress = progress)
    private var job: Job? = null

    @Volatile
    private var model: Model? = null

    @Volatile
    private var chat: Conversation? = null

    /** [open] may download the model first. The old one goes only when the new one has opened. */
    fun load(open: (ProgressListener) -> Model) = work {
        say("Opening the model")
        runInterruptible {
            val opened = open(progress)
            chat?.close()
            model?.close()
            model = opened
            chat = null
            current.update { it.copy(messages = emptyList(), hasModel = false) }
            chat = opened.conversation(sampling = sampling, options = options)
        }
        current.update { it.copy(hasModel = true, status = place()) }
    }

    fun send(text: String) = work {
        val chat = chat ?: return@work
        val asked = chat.messages + Message.user(text)
        var answer = ""
        current.update { it.copy(messages = asked) }
        try {
            chat.send(text).collect { piece ->
                answer += piece
                current.update { it.copy(messages = asked + Message.assistant(answer)) }
            }
        } finally {
            if (answer.isNotEmpty()) current.update { it.copy(messages = chat.messages) }
        }
        say("${place()}\n${speed(chat)}")
    }

    /** Runs doctor, verify and bench. [filter] picks some of the kernel cases. */
    fun check(filter: String? = null) = work {
        current.update { it.copy(report = "") }
        runInterruptible {
            chat?.session?.trim() // the report loads the weights on each device in turn
            reportFile.writeText("")
            val report = Lapilli.report(model, options, filter) { text ->
                reportFile.appendText(text)
                current.update { it.copy(report = it.report + text) }
            }
            say(if (report.ok) "Every device is right" else "Something is wrong; please share this report")
        }
    }

    fun stop() {
        job?.cancel()
    }

    /** For when the app is hidden. The next message loads the weights again. */
    fun trim() = work { chat?.session?.trim() }

    private fun work(task: suspend () -> Unit) {
        if (current.value.isBusy) return
        current.update { it.copy(isBusy = true) }
        job = scope.launch(Dispatchers.IO) {
            try {
                task()
            } catch (failure: LapilliException) {
                say(failure.message.orEmpty())
            } catch (failure: IOException) {
                say("${failure.javaClass.simpleName}: ${failure.message}")
            }
        }
        job?.invokeOnCompletion { cause ->
            current.update {
                it.copy(
                    isBusy = false,
                    status = if (cause ==
                        null
                    ) {
                        it.status
                    } else {
                        "Stopped"
                    },
                )
            }
        }
    }

    private fun say(status: String) = current.update { it.copy(status = status) }

    private fun place(): String = chat?.session?.placement?.device?.let {
        "${model?.info?.name} on ${it.name} (${it.id})"
    }.orEmpty()

    private fun speed(chat: Conversation): String {
        val answer = chat.lastAnswer ?: return ""
        val forgotten = if (chat.droppedMessages >
            0
        ) {
            "; the oldest ${chat.droppedMessages} messages are forgotten"
        } else {
            ""
        }
        return "%.1f tokens/s, the first after %.2f s%s".format(
            answer.tokensPerSecond,
            answer.prefillSeconds,
            forgotten,
        )
    }
}

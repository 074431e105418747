package dev.lapilli.test;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import dev.lapilli.ArgumentException;
import dev.lapilli.Conversation;
import dev.lapilli.Lapilli;
import dev.lapilli.Message;
import dev.lapilli.Model;
import dev.lapilli.Options;
import dev.lapilli.Sampling;
import dev.lapilli.Session;
import dev.lapilli.Speed;
import java.util.Arrays;
import java.util.concurrent.CancellationException;
import org.junit.Test;

/** The library as Java sees it: no coroutine, no companion and no checked exception. */
public class JavaTest {
    @Test
    public void aChat() {
        Sampling sampling = new Sampling();
        sampling.setTemperature(0f);
        StringBuilder text = new StringBuilder();
        try (Model model = Model.open(Fixtures.file("smollm2"));
                Conversation chat = model.conversation(null, sampling)) {
            assertEquals(Fixtures.ids("answer0"), chat.ask(Fixtures.message(0), text::append).getTokens());
            assertEquals(Fixtures.message(1), text.toString());

            assertThrows(CancellationException.class, () -> chat.ask("Go on.", piece -> Thread.currentThread().interrupt()));
            assertTrue(Thread.interrupted());
            assertThrows(ArgumentException.class, () -> model.getTokenizer().prompt(Arrays.asList(Message.user("a"), null)));
        }
    }

    @Test
    public void checks() {
        Options options = new Options();
        options.setDevice("cpu");
        options.setContextLength(64);
        try (Model model = Fixtures.tiny();
                Session session = model.session(options)) {
            assertTrue(session.verify().getOk());
            Speed speed = session.bench();
            assertTrue(speed.getPrefill() > 0 && speed.getDecode() > 0);
            assertEquals(0, session.bench(-1, 8).getPrefill(), 0);
            assertTrue(Lapilli.report(model, options, "argmax").getMarkdown().contains(Lapilli.getVersion()));
        }
    }
}

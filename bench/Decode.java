import dev.lapilli.Model;
import dev.lapilli.Options;
import dev.lapilli.Sampling;
import dev.lapilli.Session;
import kotlin.Unit;
import kotlin.coroutines.EmptyCoroutineContext;
import kotlinx.coroutines.BuildersKt;

/** For kotlin.py: prints the speed at which a collector gets the pieces of the last of some greedy answers. */
public class Decode {
    public static void main(String[] arguments) throws InterruptedException {
        Options options = new Options();
        options.setDevice("cpu");
        options.setThreads(Integer.parseInt(arguments[3]));
        Sampling sampling = new Sampling();
        sampling.setTemperature(0f);
        sampling.setMaxTokens(Integer.parseInt(arguments[2]));
        sampling.setIgnoreStopTokens(true);
        long[] times = new long[2]; // of the first piece and the last
        try (Model model = Model.open(arguments[0]); Session session = model.session(options)) {
            for (int answers = Integer.parseInt(arguments[4]); answers >= 0; answers--) {
                times[0] = 0;
                BuildersKt.<Unit>runBlocking(EmptyCoroutineContext.INSTANCE, (scope, rest) ->
                        session.stream(arguments[1], sampling).collect((text, next) -> {
                            times[times[0] == 0 ? 0 : 1] = System.nanoTime();
                            return Unit.INSTANCE;
                        }, rest));
            }
        }
        System.out.println((sampling.getMaxTokens() - 1) / ((times[1] - times[0]) * 1e-9));
    }
}

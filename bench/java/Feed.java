import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Scanner;
import java.util.concurrent.locks.LockSupport;

/**
 * `Feed BROKERS TOPIC PARTITIONS SAMPLES RATE` sends RATE trades a second until a line comes on its input, or that
 * ends. Each is a JSON object from the file SAMPLES, with the moment of sending as its `time` and its number as its
 * `trade_id`. It prints how many it has sent when it starts, and again when it ends.
 */
public final class Feed {
    private static volatile boolean stopped;

    public static void main(String[] args) throws Exception {
        var samples = Files.readAllLines(Path.of(args[3])).stream()
                .map(line -> line.substring(1, line.length() - 1))
                .toList();
        double rate = Double.parseDouble(args[4]);
        var listener = new Thread(() -> {
            new Scanner(System.in).hasNextLine();
            stopped = true;
        });
        listener.setDaemon(true);
        listener.start();
        var topic = new Topic(args, 5);
        try (topic) {
            System.out.println(topic.sent);
            for (long started = System.nanoTime(); !stopped; LockSupport.parkNanos(1_000_000)) {
                long due = (long) ((System.nanoTime() - started) * rate / 1e9);
                var opening = "{\"time\":\"" + Instant.now() + "\",";
                while (topic.sent < due) {
                    var sample = samples.get((int) (topic.sent % samples.size()));
                    topic.send((opening + sample + ",\"trade_id\":" + topic.sent + "}").getBytes(UTF_8));
                }
            }
        }
        System.out.println(topic.sent);
    }
}

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** An empty topic, and a producer that deals messages to its partitions in turn, in LZ4 batches. */
final class Topic implements AutoCloseable {
    private final String name;
    private final int partitions;
    private final KafkaProducer<byte[], byte[]> producer;
    long sent;

    /** The arguments start with `BROKERS TOPIC PARTITIONS`. Any topic of that name is replaced. */
    Topic(String[] args, int lingerMs) throws ExecutionException, InterruptedException {
        name = args[1];
        partitions = Integer.parseInt(args[2]);
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", args[0], "enable.metrics.push", false));
        try (var admin = Admin.create(settings)) {
            if (admin.listTopics().names().get().contains(name)) {
                admin.deleteTopics(List.of(name)).all().get();
            }
            var topic = new NewTopic(name, partitions, (short) 1).configs(Map.of("retention.ms", "-1"));
            admin.createTopics(List.of(topic)).all().get();
        }
        settings.putAll(Map.of("compression.type", "lz4", "batch.size", 128 * 1024, "linger.ms", lingerMs));
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        producer.partitionsFor(name);
    }

    void send(byte[] message) {
        producer.send(new ProducerRecord<>(name, (int) (sent++ % partitions), null, message), (metadata, failure) -> {
            if (failure != null) {
                failure.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        });
    }

    @Override
    public void close() {
        producer.close();
    }
}

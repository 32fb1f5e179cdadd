import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.JsonParserRowDataDeserializationSchema;
import org.apache.flink.formats.parquet.row.ParquetRowDataBuilder;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.BucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.SimpleVersionedStringSerializer;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;

/** `Flink FOLDER...` reads a topic of JSON trades into each folder in turn, exactly once. */
public final class Flink {
    static final RowType TRADE = row("`time` TIMESTAMP_LTZ(9), sym STRING, exchange STRING, side STRING, "
            + "price DOUBLE, size BIGINT, trade_id BIGINT");

    static RowType row(String fields) {
        return (RowType) LogicalTypeParser.parse("ROW<" + fields + ">", Flink.class.getClassLoader());
    }

    /** Names a day's folder once. Flink SQL's file sink would build the name again for every row. */
    static final class ByDay implements BucketAssigner<RowData, String> {
        private long day = Long.MIN_VALUE;
        private String folder;

        @Override
        public String getBucketId(RowData row, Context context) {
            long next = Math.floorDiv(row.getTimestamp(0, 9).getMillisecond(), 86_400_000L);
            if (next != day) {
                day = next;
                folder = "day=" + LocalDate.ofEpochDay(day);
            }
            return folder;
        }

        @Override
        public SimpleVersionedSerializer<String> getSerializer() {
            return SimpleVersionedStringSerializer.INSTANCE;
        }
    }

    static StreamExecutionEnvironment environment(String folder) {
        var settings = Configuration.fromMap(Map.of(
                "pipeline.object-reuse", "true",
                "restart-strategy.type", "none",
                "execution.checkpointing.mode", "EXACTLY_ONCE",
                "execution.checkpointing.interval", "5s",
                "execution.checkpointing.dir", "file://" + folder + "/_checkpoints"));
        for (var key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
                "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(key, "127.0.0.1");
        }
        return StreamExecutionEnvironment.createLocalEnvironment(Peer.CORES, settings);
    }

    /** The type's fields of the messages in the topic that a setting names. */
    static KafkaSource<RowData> source(String topic, RowType type, Map<String, String> consumer) {
        var json = new JsonParserRowDataDeserializationSchema(
                type, InternalTypeInfo.of(type), false, false, TimestampFormat.ISO_8601);
        var source = KafkaSource.<RowData>builder()
                .setBootstrapServers(Peer.setting("brokers"))
                .setTopics(Peer.setting(topic))
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setValueOnlyDeserializer(json);
        Peer.CONSUMER.forEach(source::setProperty);
        consumer.forEach(source::setProperty);
        return source.build();
    }

    static FileSink<RowData> sink(String folder, RowType type) {
        var parquet = new org.apache.hadoop.conf.Configuration();
        parquet.set("parquet.compression", "SNAPPY");
        parquet.set("parquet.write.int64.timestamp", "true");
        parquet.set("parquet.timestamp.time.unit", "nanos");
        var writer = ParquetRowDataBuilder.createWriterFactory(type, parquet, true);
        return FileSink.forBulkFormat(new Path("file://" + folder), writer).withBucketAssigner(new ByDay()).build();
    }

    /** Writes rows, whose first field is a time, into each folder in turn. */
    static void run(String[] folders, RowType type, Function<StreamExecutionEnvironment, DataStream<RowData>> rows)
            throws Exception {
        for (var folder : folders) {
            var environment = environment(folder);
            rows.apply(environment).sinkTo(sink(folder, type));
            // Returns once the cluster has started and taken the job.
            var job = environment.executeAsync();
            Peer.time(() -> job.getJobExecutionResult().get());
        }
    }

    public static void main(String[] folders) throws Exception {
        run(folders, TRADE, environment ->
                environment.fromSource(source("trades", TRADE, Map.of()), WatermarkStrategy.noWatermarks(), "trades"));
    }
}

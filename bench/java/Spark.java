import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.from_json;

import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.StructType;

/** `Spark FOLDER...` reads a topic of JSON trades into each folder in turn, exactly once. */
public final class Spark {
    static final String TRADE =
            "time TIMESTAMP, sym STRING, exchange STRING, side STRING, price DOUBLE, size BIGINT, trade_id BIGINT";

    static SparkSession session() {
        return SparkSession.builder()
                .master("local[" + Peer.CORES + "]")
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.ui.enabled", "false")
                .config("spark.sql.session.timeZone", "UTC")
                .config("spark.sql.parquet.compression.codec", "snappy")
                .config("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
                // Keeps a file open for each day, where the default is to sort the rows by day first.
                .config("spark.sql.maxConcurrentOutputFileWriters", "16")
                // Writes no checksum files.
                .config("spark.hadoop.fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem")
                .getOrCreate();
    }

    /** Some fields of the messages in the topic that a setting names. By default the whole backlog is one batch. */
    static Dataset<Row> source(SparkSession spark, String topic, String fields, Map<String, String> options) {
        var source = spark.readStream()
                .format("kafka")
                .option("kafka.bootstrap.servers", Peer.setting("brokers"))
                .option("subscribe", Peer.setting(topic))
                .option("startingOffsets", "earliest")
                .options(options);
        Peer.CONSUMER.forEach((key, value) -> source.option("kafka." + key, value));
        return source.load()
                .select(from_json(col("value").cast("string"), StructType.fromDDL(fields)).as("message"))
                .select("message.*");
    }

    /** Writes rows, whose first column is a time, into each folder in turn. */
    static void run(String[] folders, Dataset<Row> rows) throws Exception {
        for (var folder : folders) {
            var query = rows.withColumn("day", col(rows.columns()[0]).cast("date"))
                    .writeStream()
                    .format("parquet")
                    .partitionBy("day")
                    .option("checkpointLocation", folder + "/_checkpoints")
                    .trigger(Trigger.AvailableNow())
                    .start(folder);
            Peer.time(query::awaitTermination);
        }
    }

    public static void main(String[] folders) throws Exception {
        try (var spark = session()) {
            run(folders, source(spark, "trades", TRADE, Map.of()));
        }
    }
}

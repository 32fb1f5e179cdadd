import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.from_json;

import java.util.List;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.StructType;

/** `Spark BROKERS TOPIC FOLDER...` reads a topic of JSON trades into each folder in turn, exactly once. */
public final class Spark {
    static final StructType TRADE = StructType.fromDDL(
            "time TIMESTAMP, sym STRING, exchange STRING, side STRING, price DOUBLE, size BIGINT, trade_id BIGINT");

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

    public static void main(String[] args) throws Exception {
        try (var spark = session()) {
            var source = spark.readStream()
                    .format("kafka")
                    .option("kafka.bootstrap.servers", args[0])
                    .option("subscribe", args[1])
                    .option("startingOffsets", "earliest");
            Peer.CONSUMER.forEach((key, value) -> source.option("kafka." + key, value));
            var trades = source.load()
                    .select(from_json(col("value").cast("string"), TRADE).as("trade"))
                    .select("trade.*")
                    .withColumn("day", col("time").cast("date"));
            for (var folder : List.of(args).subList(2, args.length)) {
                // The whole backlog is one batch.
                var query = trades.writeStream()
                        .format("parquet")
                        .partitionBy("day")
                        .option("checkpointLocation", folder + "/_checkpoints")
                        .trigger(Trigger.AvailableNow())
                        .start(folder);
                Peer.time(query::awaitTermination);
            }
        }
    }
}

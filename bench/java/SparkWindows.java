import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.window;

import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.RelationalGroupedDataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** `SparkWindows FOLDER...` runs one of the jobs of windows.py into each folder in turn, exactly once. */
public final class SparkWindows {
    static final String PRICES = "time TIMESTAMP, sym STRING, price DOUBLE";
    /** A join stores every row of a batch, so the backlog as one batch would fill the heap. */
    static final Map<String, String> JOIN_BATCHES = Map.of("maxOffsetsPerTrigger", "250000");
    static final long BUCKET_MICROS = 250_000;

    static Dataset<Row> source(SparkSession spark, String topic, String fields, Map<String, String> options) {
        return Spark.source(spark, topic, fields, options)
                .withWatermark("time", Peer.setting("latenessMs") + " milliseconds");
    }

    static RelationalGroupedDataset minutes(SparkSession spark, String fields) {
        return source(spark, "trades", fields, Map.of()).groupBy(window(col("time"), "1 minute"), col("sym"));
    }

    static Dataset<Row> bars(SparkSession spark) {
        return minutes(spark, PRICES + ", size BIGINT")
                .agg(expr("min_by(price, time) AS open"), expr("max(price) AS high"), expr("min(price) AS low"),
                        expr("max_by(price, time) AS close"), expr("sum(price * size) / sum(size) AS vwap"))
                .selectExpr("window.start AS windowStart", "sym", "open", "high", "low", "close", "vwap");
    }

    /** Adds up minutes, where a sliding window of the trades would copy each of them five times. */
    static Dataset<Row> sliding(SparkSession spark) {
        return minutes(spark, PRICES)
                .agg(expr("count(*) AS trades"), expr("sum(price) AS total"), expr("max(price) AS high"))
                .groupBy(window(col("window"), "5 minutes", "1 minute"), col("sym"))
                .agg(expr("sum(trades) AS trades"), expr("sum(total) AS total"), expr("max(high) AS high"))
                .selectExpr("window.start AS windowStart", "sym", "trades", "total / trades AS average", "high");
    }

    /**
     * Spark tries a row against all that it holds of the row's key, so the key has a short bucket of time in it. A
     * quote goes to each bucket that it can reach.
     */
    static Dataset<Row> interval(SparkSession spark) {
        long tolerance = Long.parseLong(Peer.setting("toleranceMs")) * 1000;
        var bucket = "(unix_micros(time) + %d) DIV " + BUCKET_MICROS;
        var trades = source(spark, "trades", PRICES + ", size BIGINT, trade_id BIGINT", JOIN_BATCHES)
                .withColumn("bucket", expr(bucket.formatted(0)));
        var reach = "explode(sequence(%s, %s))".formatted(bucket.formatted(-tolerance), bucket.formatted(tolerance));
        var quotes = source(spark, "quotes", "time TIMESTAMP, sym STRING, bid DOUBLE, ask DOUBLE", JOIN_BATCHES)
                .withColumn("bucket", expr(reach));
        var near = "t.sym = q.sym AND t.bucket = q.bucket AND q.time >= t.time - %1$s AND q.time <= t.time + %1$s";
        return trades.as("t")
                .join(quotes.as("q"), expr(near.formatted("INTERVAL " + tolerance + " MICROSECONDS")))
                .selectExpr("t.time", "t.sym", "price", "size", "trade_id", "q.time AS time_right", "bid", "ask");
    }

    public static void main(String[] folders) throws Exception {
        try (var spark = Spark.session()) {
            // The default is 200, each with a state store of its own.
            spark.conf().set("spark.sql.shuffle.partitions", Peer.CORES);
            spark.conf().set("spark.sql.streaming.maxBatchesToRetainInMemory", 1);
            spark.conf().set("spark.sql.streaming.checkpoint.fileChecksum.enabled", false);
            Spark.run(folders, switch (Peer.setting("job")) {
                case "bars" -> bars(spark);
                case "sliding" -> sliding(spark);
                case "interval" -> interval(spark);
                default -> throw new IllegalArgumentException(Peer.setting("job"));
            });
        }
    }
}

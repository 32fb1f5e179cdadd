import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;

/** `FlinkWindows FOLDER...` runs one of the jobs of windows.py into each folder in turn, exactly once. */
public final class FlinkWindows {
    static final String PRICES = "`time` TIMESTAMP_LTZ(9), sym STRING, price DOUBLE";
    static final RowType BAR = Flink.row("windowStart TIMESTAMP_LTZ(9), sym STRING, "
            + "`open` DOUBLE, high DOUBLE, low DOUBLE, `close` DOUBLE, vwap DOUBLE");
    static final RowType SUMMARY =
            Flink.row("windowStart TIMESTAMP_LTZ(9), sym STRING, trades BIGINT, average DOUBLE, high DOUBLE");
    static final long MINUTE_MS = 60_000;

    /** What both windows need of some trades of a symbol. */
    public static final class Totals {
        public String sym;
        public long first = Long.MAX_VALUE, last = Long.MIN_VALUE, trades, size;
        public double open, close, high = Double.NEGATIVE_INFINITY, low = Double.POSITIVE_INFINITY, prices, notional;

        void include(long time, double price) {
            if (time < first) {
                first = time;
                open = price;
            }
            if (time > last) {
                last = time;
                close = price;
            }
        }

        void add(long time, double price, long shares) {
            include(time, price);
            high = Math.max(high, price);
            low = Math.min(low, price);
            trades++;
            size += shares;
            prices += price;
            notional += price * shares;
        }

        /** Changes neither, since several windows can hold the same one. */
        Totals plus(Totals other) {
            var both = new Totals();
            both.sym = sym;
            for (var part : new Totals[] {this, other}) {
                both.include(part.first, part.open);
                both.include(part.last, part.close);
            }
            both.high = Math.max(high, other.high);
            both.low = Math.min(low, other.low);
            both.trades = trades + other.trades;
            both.size = size + other.size;
            both.prices = prices + other.prices;
            both.notional = notional + other.notional;
            return both;
        }
    }

    /**
     * Adds up each symbol's minutes in the source's thread, so that no trade is serialized or shuffled. It is the first
     * phase of Flink SQL's two-phase aggregation, which has no first and last value by time.
     */
    static final class Combine extends AbstractStreamOperator<Totals>
            implements OneInputStreamOperator<RowData, Totals> {
        private final Map<Long, Map<String, Totals>> minutes = new HashMap<>();

        @Override
        public void processElement(StreamRecord<RowData> record) {
            var trade = record.getValue();
            minutes.computeIfAbsent(record.getTimestamp() / MINUTE_MS, minute -> new HashMap<>())
                    .computeIfAbsent(trade.getString(1).toString(), sym -> new Totals())
                    .add(micros(trade), trade.getDouble(2), trade.getArity() > 3 ? trade.getLong(3) : 0);
        }

        private void flush() {
            minutes.forEach((minute, symbols) -> symbols.forEach((sym, totals) -> {
                totals.sym = sym;
                output.collect(new StreamRecord<>(totals, minute * MINUTE_MS));
            }));
            minutes.clear();
        }

        @Override
        public void processWatermark(Watermark mark) throws Exception {
            flush();
            super.processWatermark(mark);
        }

        @Override
        public void prepareSnapshotPreBarrier(long checkpoint) {
            flush();
        }
    }

    static long micros(RowData row) {
        var time = row.getTimestamp(0, 9);
        return time.getMillisecond() * 1000 + time.getNanoOfMillisecond() / 1000;
    }

    static DataStream<RowData> source(
            StreamExecutionEnvironment environment, String topic, String fields, Map<String, String> consumer) {
        var lateness = Duration.ofMillis(Long.parseLong(Peer.setting("latenessMs")));
        var watermarks = WatermarkStrategy.<RowData>forBoundedOutOfOrderness(lateness)
                .withTimestampAssigner((row, sent) -> row.getTimestamp(0, 9).getMillisecond());
        return environment.fromSource(Flink.source(topic, Flink.row(fields), consumer), watermarks, topic);
    }

    static void windows(String[] folders, String fields, int minutes, RowType type,
            WindowFunction<Totals, RowData, String, TimeWindow> result) throws Exception {
        Flink.run(folders, type, environment -> source(environment, "trades", fields, Map.of())
                .transform("combine", Types.POJO(Totals.class), new Combine())
                .keyBy(totals -> totals.sym, Types.STRING)
                .window(SlidingEventTimeWindows.of(Duration.ofMinutes(minutes), Duration.ofMinutes(1)))
                .reduce(Totals::plus, result, InternalTypeInfo.of(type)));
    }

    public static void main(String[] folders) throws Exception {
        switch (Peer.setting("job")) {
            case "bars" -> windows(folders, PRICES + ", size BIGINT", 1, BAR, (sym, window, only, out) -> {
                var all = only.iterator().next();
                out.collect(GenericRowData.of(TimestampData.fromEpochMillis(window.getStart()),
                        StringData.fromString(sym), all.open, all.high, all.low, all.close, all.notional / all.size));
            });
            case "sliding" -> windows(folders, PRICES, 5, SUMMARY, (sym, window, only, out) -> {
                var all = only.iterator().next();
                out.collect(GenericRowData.of(TimestampData.fromEpochMillis(window.getStart()),
                        StringData.fromString(sym), all.trades, all.prices / all.trades, all.high));
            });
            case "interval" -> Flink.run(folders, FlinkJoin.MATCH, FlinkJoin::matches);
            default -> throw new IllegalArgumentException(Peer.setting("job"));
        }
    }
}

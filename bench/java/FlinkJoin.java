import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowStagger;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.util.Collector;

/**
 * The interval join. Flink's own, in SQL and in DataStream, tries a row against all that it holds of the row's key,
 * which in a backlog is thousands. This one joins within windows of a second, and puts a quote in each that it can
 * reach.
 */
public final class FlinkJoin {
    static final String TRADE = FlinkWindows.PRICES + ", size BIGINT, trade_id BIGINT";
    static final String QUOTE = "`time` TIMESTAMP_LTZ(9), sym STRING, bid DOUBLE, ask DOUBLE";
    static final RowType MATCH = Flink.row(TRADE + ", time_right TIMESTAMP_LTZ(9), bid DOUBLE, ask DOUBLE");
    static final long TOLERANCE_MS = Long.parseLong(Peer.setting("toleranceMs")), WINDOW_MS = 1000;
    /** With big fetches one partition runs far ahead of the next, and all that it gives waits in the state. */
    static final Map<String, String> SMALL_FETCHES = Map.of("max.partition.fetch.bytes", "1048576");

    /** A trade or a quote. */
    public static final class Tick {
        public boolean isQuote;
        public String sym;
        public long micros, size, tradeId;
        public double priceOrBid, ask;

        static Tick of(RowData row, boolean isQuote) {
            var tick = new Tick();
            tick.isQuote = isQuote;
            tick.micros = FlinkWindows.micros(row);
            tick.sym = row.getString(1).toString();
            tick.priceOrBid = row.getDouble(2);
            if (isQuote) {
                tick.ask = row.getDouble(3);
            } else {
                tick.size = row.getLong(3);
                tick.tradeId = row.getLong(4);
            }
            return tick;
        }

        TimestampData time() {
            return TimestampData.fromEpochMillis(micros / 1000, (int) (micros % 1000) * 1000);
        }
    }

    static final class Reach extends TumblingEventTimeWindows {
        Reach() {
            super(WINDOW_MS, 0, WindowStagger.ALIGNED);
        }

        private static TimeWindow at(long time) {
            long start = time - time % WINDOW_MS;
            return new TimeWindow(start, start + WINDOW_MS);
        }

        @Override
        public Collection<TimeWindow> assignWindows(Object tick, long time, WindowAssignerContext context) {
            long reach = ((Tick) tick).isQuote ? TOLERANCE_MS : 0;
            TimeWindow first = at(time - reach), last = at(time + reach);
            return first.equals(last) ? List.of(first) : List.of(first, last);
        }
    }

    static void match(String sym, TimeWindow window, Iterable<Tick> ticks, Collector<RowData> out) {
        List<Tick> trades = new ArrayList<>(), quotes = new ArrayList<>();
        ticks.forEach(tick -> (tick.isQuote ? quotes : trades).add(tick));
        var symbol = StringData.fromString(sym);
        for (var trade : trades) {
            for (var quote : quotes) {
                if (Math.abs(trade.micros - quote.micros) <= TOLERANCE_MS * 1000) {
                    out.collect(GenericRowData.of(trade.time(), symbol, trade.priceOrBid, trade.size, trade.tradeId,
                            quote.time(), quote.priceOrBid, quote.ask));
                }
            }
        }
    }

    static DataStream<Tick> ticks(StreamExecutionEnvironment environment, boolean areQuotes) {
        var topic = areQuotes ? "quotes" : "trades";
        return FlinkWindows.source(environment, topic, areQuotes ? QUOTE : TRADE, SMALL_FETCHES)
                .map(row -> Tick.of(row, areQuotes), Types.POJO(Tick.class));
    }

    static DataStream<RowData> matches(StreamExecutionEnvironment environment) {
        return ticks(environment, false)
                .union(ticks(environment, true))
                .keyBy(tick -> tick.sym, Types.STRING)
                .window(new Reach())
                .apply(FlinkJoin::match, InternalTypeInfo.of(MATCH));
    }
}

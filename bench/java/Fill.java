import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.function.Function;

/**
 * `Fill BROKERS TOPIC PARTITIONS FORMAT` sends each line of its input as a message. `JSON` goes as it is. `Protobuf`
 * and `Avro` take trades as CSV, with the time in nanoseconds, and encode them by the schemas in topics.py.
 */
public final class Fill {
    private static final ByteBuffer MESSAGE = ByteBuffer.allocate(1024).order(ByteOrder.LITTLE_ENDIAN);
    private static final int VARINT = 0, FIXED_64 = 1, DELIMITED = 2;

    static void varint(long value) {
        for (; (value & ~0x7fL) != 0; value >>>= 7) {
            MESSAGE.put((byte) (value | 0x80));
        }
        MESSAGE.put((byte) value);
    }

    static void zigzag(long value) {
        varint(value << 1 ^ value >> 63);
    }

    static void field(int number, int wireType, long value) {
        varint(number << 3 | wireType);
        if (wireType == FIXED_64) {
            MESSAGE.putLong(value);
        } else {
            varint(value);
        }
    }

    static byte[] take() {
        var bytes = Arrays.copyOf(MESSAGE.array(), MESSAGE.position());
        MESSAGE.clear();
        return bytes;
    }

    static byte[] protobuf(String[] trade) {
        long nanoseconds = Long.parseLong(trade[0]);
        field(1, VARINT, nanoseconds / 1_000_000_000);
        field(2, VARINT, nanoseconds % 1_000_000_000);
        var time = take();
        for (int column = 0; column <= 3; column++) {
            var bytes = column == 0 ? time : trade[column].getBytes(UTF_8);
            field(column + 1, DELIMITED, bytes.length);
            MESSAGE.put(bytes);
        }
        field(5, FIXED_64, Double.doubleToLongBits(Double.parseDouble(trade[4])));
        field(6, VARINT, Long.parseLong(trade[5]));
        field(7, VARINT, Long.parseLong(trade[6]));
        return take();
    }

    static byte[] avro(String[] trade) {
        zigzag(Long.parseLong(trade[0]));
        for (int column = 1; column <= 3; column++) {
            var bytes = trade[column].getBytes(UTF_8);
            zigzag(bytes.length);
            MESSAGE.put(bytes);
        }
        MESSAGE.putDouble(Double.parseDouble(trade[4]));
        zigzag(Long.parseLong(trade[5]));
        zigzag(Long.parseLong(trade[6]));
        return take();
    }

    public static void main(String[] args) throws Exception {
        Function<String, byte[]> encode = switch (args[3]) {
            case "JSON" -> line -> line.getBytes(UTF_8);
            case "Protobuf" -> line -> protobuf(line.split(","));
            case "Avro" -> line -> avro(line.split(","));
            default -> throw new IllegalArgumentException(args[3]);
        };
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8), 1 << 16);
        try (var topic = new Topic(args, 100)) {
            input.lines().map(encode).forEach(topic::send);
        }
    }
}

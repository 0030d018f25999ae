package rs.storm.bridge;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Ordinary Java values on the wire. It reads only into classes that Storm registers with Kryo. */
final class ValueCodec {
    private static final int MAX_DEPTH = 128;

    private static final byte NULL = 0;
    private static final byte BOOLEAN = 1;
    private static final byte LONG = 2;
    private static final byte BIG = 3;
    private static final byte DOUBLE = 4;
    private static final byte TEXT = 5;
    private static final byte BYTES = 6;
    private static final byte LIST = 7;
    private static final byte MAP = 8;

    private ValueCodec() {}

    /** Throws IllegalArgumentException, with the reason, for a value that Rust cannot be given. */
    static void write(Frame out, Object value) {
        write(out, value, 0);
    }

    private static void write(Frame out, Object value, int depth) {
        if (depth > MAX_DEPTH) {
            throw new IllegalArgumentException("it nests deeper than " + MAX_DEPTH + " levels");
        }
        ByteBuffer head = out.room(1 + Long.BYTES);
        if (value == null) {
            head.put(NULL);
        } else if (value instanceof String || value instanceof Character) {
            head.put(TEXT);
            out.putText(wellFormed(value.toString()));
        } else if (value instanceof Long || value instanceof Integer || value instanceof Short || value instanceof Byte) {
            head.put(LONG).putLong(((Number) value).longValue());
        } else if (value instanceof Double || value instanceof Float || value instanceof BigDecimal) {
            // Storm's multilang parser turns every long float literal into a BigDecimal.
            head.put(DOUBLE).putDouble(((Number) value).doubleValue());
        } else if (value instanceof Boolean) {
            head.put(BOOLEAN).put((byte) ((Boolean) value ? 1 : 0));
        } else if (value instanceof byte[]) {
            head.put(BYTES);
            out.putBytes((byte[]) value);
        } else if (value instanceof BigInteger) {
            head.put(BIG);
            out.putText(value.toString());
        } else if (value instanceof Object[]) {
            write(out, Arrays.asList((Object[]) value), depth);
        } else if (value instanceof Collection) {
            head.put(LIST).putInt(((Collection<?>) value).size());
            for (Object item : (Collection<?>) value) {
                write(out, item, depth + 1);
            }
        } else if (value instanceof Map) {
            head.put(MAP).putInt(((Map<?, ?>) value).size());
            for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet()) {
                write(out, entry.getKey(), depth + 1);
                write(out, entry.getValue(), depth + 1);
            }
        } else {
            throw new IllegalArgumentException("Rust has no form for a " + value.getClass().getName());
        }
    }

    /** The JDK would silently write half a surrogate pair as a question mark. */
    private static String wellFormed(String text) {
        for (int at = 0; at < text.length(); ) {
            int point = text.codePointAt(at);
            if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
                throw new IllegalArgumentException("its text holds half a surrogate pair");
            }
            at += Character.charCount(point);
        }
        return text;
    }

    static List<Object> readList(ByteBuffer in) {
        int count = Frame.getCount(in);
        List<Object> items = new ArrayList<>(count);
        for (int i = 0; i < count; i++) {
            items.add(read(in));
        }
        return items;
    }

    private static Object read(ByteBuffer in) {
        byte tag = in.get();
        switch (tag) {
            case NULL:
                return null;
            case BOOLEAN:
                return in.get() != 0;
            case LONG:
                return in.getLong();
            case BIG:
                return new BigInteger(Frame.getText(in));
            case DOUBLE:
                return in.getDouble();
            case TEXT:
                return Frame.getText(in);
            case BYTES:
                return Frame.getBytes(in);
            case LIST:
                return readList(in);
            case MAP:
                Map<Object, Object> entries = new HashMap<>();
                for (int left = Frame.getCount(in); left > 0; left--) {
                    entries.put(read(in), read(in));
                }
                return entries;
            default:
                throw new IllegalArgumentException("unknown value tag " + tag);
        }
    }
}

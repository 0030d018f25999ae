package rs.storm.bridge;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/**
 * A reusable buffer for one frame on its way to the child. A frame is a big-endian length, a kind
 * and a body; the other half of the protocol is {@code src/worker/wire/frame.rs}.
 */
final class Frame {
    static final int MAX_BYTES = 64 << 20;

    // In both directions.
    static final byte PACK = 1;
    static final byte TUPLE = 2;
    static final byte ACK = 3;
    static final byte FAIL = 4;
    static final byte RESET = 5;
    // To the child.
    static final byte START = 6;
    static final byte NOTICE = 7;
    static final byte ACTIVATE = 8;
    static final byte DEACTIVATE = 9;
    static final byte RELAYED = 17;
    // From the child.
    static final byte ERROR = 10;
    static final byte COUNT = 11;
    static final byte HEARTBEAT = 12;
    static final byte ACK_FAILED = 13;
    static final byte OPEN = 14;
    static final byte ADOPT = 15;
    static final byte ENDED = 16;
    static final byte REPORT = 18;

    private ByteBuffer buffer = ByteBuffer.allocate(256);

    Frame begin(byte kind) {
        buffer.clear();
        buffer.putInt(0).put(kind);
        return this;
    }

    /** Gives the buffer, with room for {@code bytes} more. */
    ByteBuffer room(int bytes) {
        if (buffer.remaining() < bytes) {
            long needed = (long) buffer.position() + bytes;
            if (needed > MAX_BYTES) {
                throw new IllegalArgumentException("it is larger than " + MAX_BYTES + " bytes");
            }
            buffer.flip();
            buffer = ByteBuffer.allocate((int) Math.min(2 * needed, MAX_BYTES)).put(buffer);
        }
        return buffer;
    }

    Frame putInt(int value) {
        room(Integer.BYTES).putInt(value);
        return this;
    }

    Frame putLong(long value) {
        room(Long.BYTES).putLong(value);
        return this;
    }

    Frame putBytes(byte[] value) {
        room(Integer.BYTES + value.length).putInt(value.length).put(value);
        return this;
    }

    Frame putText(String value) {
        return putBytes(value.getBytes(StandardCharsets.UTF_8));
    }

    void writeTo(OutputStream out) throws IOException {
        buffer.putInt(0, buffer.position() - Integer.BYTES);
        out.write(buffer.array(), 0, buffer.position());
        out.flush();
    }

    /** Reads a count of items that each take a byte or more, so that none is allocated in vain. */
    static int getCount(ByteBuffer in) {
        int count = in.getInt();
        if (count < 0 || count > in.remaining()) {
            throw new IllegalArgumentException("a count of " + count + " overruns its frame");
        }
        return count;
    }

    static byte[] getBytes(ByteBuffer in) {
        byte[] bytes = new byte[getCount(in)];
        in.get(bytes);
        return bytes;
    }

    static String getText(ByteBuffer in) {
        return new String(getBytes(in), StandardCharsets.UTF_8);
    }
}

package rs.storm.bridge;

import java.nio.ByteBuffer;
import java.util.List;
import org.apache.storm.tuple.Values;

/** A pack or a plain tuple that the child emits. */
final class Emit {
    /** In place of a task: Storm's own groupings choose. Task ids count from 1. */
    static final int ANY_TASK = 0;

    final int task;
    final String stream;
    /** A bolt's anchors, or the tree that a spout starts, if any. */
    final long[] ids;
    final List<Object> values;
    /** Zero for a plain tuple. */
    final int packBytes;

    Emit(byte kind, ByteBuffer body) {
        task = body.getInt();
        stream = Frame.getText(body);
        ids = new long[Frame.getCount(body)];
        for (int i = 0; i < ids.length; i++) {
            ids[i] = body.getLong();
        }
        if (kind == Frame.PACK) {
            byte[] pack = Frame.getBytes(body);
            packBytes = pack.length;
            values = new Values((Object) pack);
        } else {
            packBytes = 0;
            values = ValueCodec.readList(body);
        }
    }
}

package rs.storm.bridge;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.TupleUtils;

/** Stands for one task of a Rust bolt, which runs in a child process. */
public final class RustBolt implements IBolt, ChildListener {
    private static final long serialVersionUID = 1L;
    private static final String PACK_STREAM_SUFFIX = "#packs";
    /** The id of a tuple that is in no tree, and so needs no answer. */
    private static final long UNTRACKED = 0;
    private static final long BACK_PRESSURE_PAUSE_NANOS = 500_000;

    private final transient Map<Long, Tuple> unanswered = new ConcurrentHashMap<>();
    private final transient Frame frame = new Frame();
    private transient OutputCollector collector;
    private transient Overflow overflow;
    private transient LocalQueueBudget budget;
    private transient ChildSupervisor supervisor;
    private transient long lastId;

    /** Storm makes one for each task. */
    public RustBolt() {}

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector output) {
        collector = output;
        overflow = Overflow.of(context, output);
        budget = new LocalQueueBudget(context);
        supervisor = new ChildSupervisor(conf, context, this);
        supervisor.start();
    }

    @Override
    public void execute(Tuple input) {
        // Rust keeps its own timers, but a topology with Java bolts may ask for ticks everywhere.
        if (TupleUtils.isTick(input)) {
            return;
        }
        long id = input.getMessageId().getAnchors().isEmpty() ? UNTRACKED : ++lastId;
        if (!encode(id, input)) {
            collector.fail(input);
            return;
        }
        overflow.lend(true);
        try {
            Child child = supervisor.awaitChild();
            if (id == UNTRACKED) {
                child.write(frame);
                collector.ack(input);
            } else {
                unanswered.put(id, input);
                if (!child.write(frame)) {
                    fail(id);
                }
            }
        } catch (InterruptedException shutdown) {
            Thread.currentThread().interrupt();
        } finally {
            overflow.lend(false);
        }
    }

    private boolean encode(long id, Tuple input) {
        String stream = input.getSourceStreamId();
        boolean packed = stream.endsWith(PACK_STREAM_SUFFIX);
        frame.begin(packed ? Frame.PACK : Frame.TUPLE).putLong(id).putInt(input.getSourceTask());
        if (packed) {
            byte[] pack = input.getBinary(0);
            budget.received(input.getSourceTask(), pack.length);
            frame.putBytes(pack);
            return true;
        }
        frame.putText(stream).putInt(input.size());
        for (int i = 0; i < input.size(); i++) {
            try {
                ValueCodec.write(frame, input.getValue(i));
            } catch (IllegalArgumentException cause) {
                String field = i < input.getFields().size() ? input.getFields().get(i) : "#" + i;
                reportError(new ChildError("field `" + field + "` of stream `" + stream + "` from `"
                    + input.getSourceComponent() + "` was refused: " + cause.getMessage()));
                return false;
            }
        }
        return true;
    }

    @Override
    public void cleanup() {
        if (supervisor != null) {
            supervisor.close();
        }
    }

    @Override
    public void afterFrame() {
        // The executor may be waiting for a child that is busy for long, with tuples stuck behind it.
        overflow.drain();
    }

    @Override
    public void emit(Emit emit) {
        while (!(overflow.drain() && budget.hasRoomFor(emit))) {
            if (supervisor.stopping()) {
                return;
            }
            LockSupport.parkNanos(BACK_PRESSURE_PAUSE_NANOS);
        }
        List<Tuple> anchors = new ArrayList<>(emit.ids.length);
        for (long id : emit.ids) {
            Tuple anchor = unanswered.get(id);
            if (anchor != null) {
                anchors.add(anchor);
            }
        }
        if (emit.task == Emit.ANY_TASK) {
            collector.emit(emit.stream, anchors, emit.values);
        } else {
            collector.emitDirect(emit.task, emit.stream, anchors, emit.values);
            budget.sent(emit);
        }
    }

    @Override
    public void settle(byte kind, ByteBuffer body) {
        long id = body.getLong();
        if (kind == Frame.FAIL) {
            fail(id);
        } else if (kind == Frame.ACK) {
            Tuple input = unanswered.remove(id);
            if (input != null) {
                collector.ack(input);
            }
        } else if (kind == Frame.RESET) {
            Tuple input = unanswered.get(id);
            if (input != null) {
                collector.resetTimeout(input);
            }
        } else {
            throw new IllegalArgumentException("a bolt sent a frame of kind " + kind);
        }
    }

    private void fail(long id) {
        Tuple input = unanswered.remove(id);
        if (input != null) {
            collector.fail(input);
        }
    }

    @Override
    public void ended() {
        unanswered.keySet().forEach(this::fail);
    }

    @Override
    public void reportError(Throwable error) {
        collector.reportError(error);
    }
}

package rs.storm.bridge;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.MessageId;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;
import org.apache.storm.tuple.Values;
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
    private final transient CrashLoopGuard guard = new CrashLoopGuard();
    private transient TopologyContext context;
    private transient OutputCollector collector;
    private transient Overflow overflow;
    private transient LocalQueueBudget budget;
    private transient ChildSupervisor supervisor;
    private transient long lastId;

    /** Storm makes one for each task. */
    public RustBolt() {}

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext task, OutputCollector output) {
        StormInternals.check();
        context = task;
        collector = output;
        overflow = Overflow.of(task, output);
        budget = new LocalQueueBudget(task);
        supervisor = new ChildSupervisor(ComponentConf.of(conf), task, StormInternals.executorOf(output), this);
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
                guard.expect(id);
                if (child.write(frame)) {
                    guard.awaitAnswer();
                } else {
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
        if (stream.equals(OutcomeRelay.STREAM)) {
            frame.begin(Frame.RELAYED).putBytes(input.getBinary(0));
            return true;
        }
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
            guard.answered(id);
        } else if (kind == Frame.ACK || kind == Frame.ACK_FAILED) {
            ack(id, kind == Frame.ACK_FAILED);
            guard.answered(id);
        } else if (kind == Frame.OPEN) {
            open(id, body);
        } else if (kind == Frame.RESET) {
            Tuple input = unanswered.get(id);
            if (input != null) {
                collector.resetTimeout(input);
            }
        } else {
            throw new IllegalArgumentException("a bolt sent a frame of kind " + kind);
        }
    }

    /** A tuple whose failures went in a notice is acked in its trees, and counted as failed. */
    private void ack(long id, boolean countAsFailed) {
        TupleImpl input = (TupleImpl) unanswered.remove(id);
        if (input == null) {
            return;
        }
        Long sampledAt = input.getProcessSampleStartTime();
        if (!countAsFailed || sampledAt == null) {
            collector.ack(input);
            return;
        }
        TupleImpl uncounted = standIn(input.getMessageId());
        uncounted.updateAckVal(input.getAckVal());
        collector.ack(uncounted);
        TupleImpl untracked = new TupleImpl(
            context, input.getValues(), input.getSourceComponent(), input.getSourceTask(), input.getSourceStreamId());
        untracked.setProcessSampleStartTime(sampledAt);
        collector.fail(untracked);
    }

    /** Makes up the first tuple of trees that the child has asked spouts to start. A tree's id is its edge too. */
    private void open(long id, ByteBuffer body) {
        Map<Long, Long> edges = new HashMap<>();
        for (int left = Frame.getCount(body); left > 0; left--) {
            long tree = body.getLong();
            edges.put(tree, tree);
        }
        unanswered.put(id, standIn(MessageId.makeId(edges)));
    }

    private TupleImpl standIn(MessageId id) {
        return new TupleImpl(context, new Values(), IdleSpout.ID, context.getThisTaskId(), IdleSpout.STREAM, id);
    }

    private void fail(long id) {
        Tuple input = unanswered.remove(id);
        if (input != null) {
            collector.fail(input);
        }
    }

    @Override
    public void started(Child child) {
        guard.started();
    }

    @Override
    public void ended() {
        if (!unanswered.isEmpty()) {
            guard.died();
        }
        unanswered.keySet().forEach(this::fail);
    }

    @Override
    public void reportError(Throwable error) {
        collector.reportError(error);
    }
}

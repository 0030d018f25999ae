package rs.storm.bridge;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.spout.ISpout;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.utils.RotatingMap;

/** Stands for one task of a Rust spout, which runs in a child process. */
public final class RustSpout implements ISpout, ChildListener {
    private static final long serialVersionUID = 1L;
    private static final int MAX_QUEUED_BYTES = 256 << 10;
    /** Storm looks for acks and back-pressure only between calls of nextTuple. */
    private static final int EMITS_PER_CALL = 32;
    private static final long QUIET_MILLIS = 100;
    private static final int LAST_ROUNDS = 10;

    /** Only the executor thread may emit, so the child's emits wait here for it. */
    private final transient Queue<Emit> queue = new ConcurrentLinkedQueue<>();
    private final transient Semaphore room = new Semaphore(MAX_QUEUED_BYTES);
    private final transient Frame frame = new Frame();
    private transient SpoutOutputCollector collector;
    private transient Thread executorThread;
    private transient LocalQueueBudget budget;
    private transient ChildSupervisor supervisor;
    private transient Child current;
    private transient boolean active;

    /** Storm makes one for each task. */
    public RustSpout() {}

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector output) {
        collector = output;
        executorThread = Thread.currentThread();
        budget = new LocalQueueBudget(context);
        supervisor = new ChildSupervisor(conf, context, this);
        supervisor.start();
    }

    @Override
    public void nextTuple() {
        emitQueued(EMITS_PER_CALL);
    }

    private int emitQueued(int limit) {
        for (int done = 0; done < limit; done++) {
            Emit emit = queue.peek();
            if (emit == null || !budget.hasRoomFor(emit)) {
                return done;
            }
            queue.remove();
            room.release(cost(emit));
            Object id = emit.ids.length == 0 ? null : new PendingId(emit.from, emit.ids[0]);
            if (emit.task == Emit.ANY_TASK) {
                collector.emit(emit.stream, emit.values, id);
            } else {
                collector.emitDirect(emit.task, emit.stream, emit.values, id);
                budget.sent(emit);
            }
        }
        return limit;
    }

    private static int cost(Emit emit) {
        return Math.min(emit.frameBytes, MAX_QUEUED_BYTES);
    }

    @Override
    public void ack(Object id) {
        answer(Frame.ACK, (PendingId) id);
    }

    @Override
    public void fail(Object id) {
        // Storm gives no reason, but a timeout is the only failure that comes from its expiry map.
        boolean timedOut = Arrays.stream(new Throwable().getStackTrace())
            .anyMatch(call -> call.getClassName().equals(RotatingMap.class.getName()));
        answer(timedOut ? Frame.TIMED_OUT : Frame.FAIL, (PendingId) id);
    }

    private void answer(byte kind, PendingId pending) {
        pending.child.write(frame.begin(kind).putLong(pending.id));
    }

    @Override
    public void activate() {
        setActive(true);
    }

    @Override
    public void deactivate() {
        setActive(false);
        // Storm stops calling nextTuple, and a kill may follow: let out what is on its way.
        try {
            for (int round = 0; round < LAST_ROUNDS; round++) {
                TimeUnit.MILLISECONDS.sleep(QUIET_MILLIS);
                if (emitQueued(MAX_QUEUED_BYTES) == 0 && queue.isEmpty()) {
                    return;
                }
            }
        } catch (InterruptedException shutdown) {
            Thread.currentThread().interrupt();
        }
    }

    private synchronized void setActive(boolean now) {
        active = now;
        if (current != null) {
            current.write(new Frame().begin(active ? Frame.ACTIVATE : Frame.DEACTIVATE));
        }
    }

    @Override
    public void close() {
        if (supervisor != null) {
            supervisor.close();
        }
    }

    @Override
    public synchronized void started(Child child) {
        current = child;
        setActive(active);
    }

    @Override
    public void emit(Emit emit) throws InterruptedException {
        while (!room.tryAcquire(cost(emit), QUIET_MILLIS, TimeUnit.MILLISECONDS)) {
            if (supervisor.stopping()) {
                return;
            }
        }
        queue.add(emit);
        LockSupport.unpark(executorThread);
    }

    @Override
    public void settle(byte kind, ByteBuffer body) {
        throw new IllegalArgumentException("a spout sent a frame of kind " + kind);
    }

    @Override
    public void reportError(Throwable error) {
        collector.reportError(error);
    }
}

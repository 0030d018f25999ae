package rs.storm.bridge;

import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.daemon.Acker;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;
import org.apache.storm.tuple.Values;

/**
 * Stands for one task of a Rust spout, which runs in a child process. To Storm it is a bolt, since
 * a spout can take no tuples: its inputs are the bolts' notices and the ackers' reports.
 *
 * <p>The child chooses the ids of its trees and times them out, so nothing is kept here.
 */
public final class RustSpout implements IBolt, ChildListener {
    static final String NOTICE_STREAM = "#notices";

    private static final long serialVersionUID = 1L;
    /** The orders and replies of checkpoints, which are in no tree. */
    private static final String CONTROL_STREAM = "#control#packs";
    private static final long STATUS_PERIOD_MILLIS = 100;
    private static final long BACK_PRESSURE_PAUSE_NANOS = 500_000;

    private final transient Frame frame = new Frame();
    private transient TopologyContext context;
    private transient OutputCollector collector;
    private transient SpoutSender sender;
    private transient LocalQueueBudget budget;
    private transient ChildSupervisor supervisor;
    /** Does what may wait, but must not wait for the child's emits. */
    private transient ScheduledExecutorService background;
    private transient volatile Child current;
    /** The child that has been told to be active. */
    private transient Child activated;

    /** Storm makes one for each task. */
    public RustSpout() {}

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext task, OutputCollector output) {
        StormInternals.check();
        context = task;
        collector = output;
        budget = new LocalQueueBudget(task);
        supervisor = new ChildSupervisor(ComponentConf.of(conf), task, StormInternals.executorOf(output), this);
        sender = new SpoutSender(conf, task, output, supervisor::stopping);
        background = Executors.newSingleThreadScheduledExecutor(Child.daemons("rust-spout-" + task.getThisTaskId()));
        background.scheduleWithFixedDelay(this::followStatus, 0, STATUS_PERIOD_MILLIS, TimeUnit.MILLISECONDS);
        supervisor.start();
    }

    /** Storm tells only spouts when a topology is activated or deactivated. */
    private void followStatus() {
        Child child = current;
        boolean active = sender.executor().getWorkerData().getIsTopologyActive().get();
        if (child != null && active != (activated == child)) {
            child.write(new Frame().begin(active ? Frame.ACTIVATE : Frame.DEACTIVATE));
            activated = active ? child : null;
        }
    }

    @Override
    public void execute(Tuple input) {
        byte kind = kindOfReport(input);
        if (kind != 0) {
            tell(frame.begin(kind).putLong(input.getLong(0)));
        } else if (input.getSourceStreamId().equals(NOTICE_STREAM)) {
            passOn(input);
        } else if (input.getSourceStreamId().equals(CONTROL_STREAM)) {
            byte[] pack = input.getBinary(0);
            budget.received(input.getSourceTask(), pack.length);
            tell(frame.begin(Frame.PACK).putLong(0).putInt(input.getSourceTask()).putBytes(pack));
        }
    }

    /** The kind of frame for an acker's report. Zero for any other tuple, such as a tick. */
    static byte kindOfReport(Tuple input) {
        switch (input.getSourceStreamId()) {
            case Acker.ACKER_ACK_STREAM_ID:
                return Frame.ACK;
            case Acker.ACKER_FAIL_STREAM_ID:
                return Frame.FAIL;
            case Acker.ACKER_RESET_TIMEOUT_STREAM_ID:
                return Frame.RESET;
            default:
                return 0;
        }
    }

    /** The notice is in the pipe before it is acked, and so before the end of any of its trees. */
    private void passOn(Tuple notice) {
        byte[] bytes = notice.getBinary(0);
        budget.received(notice.getSourceTask(), bytes.length);
        tell(frame.begin(Frame.NOTICE).putBytes(bytes));
        background.execute(() -> sender.ack(notice));
    }

    /** What comes while there is no child is about the trees of one that has died. */
    private void tell(Frame news) {
        Child child = current;
        if (child != null) {
            child.write(news);
        }
    }

    @Override
    public void cleanup() {
        if (supervisor != null) {
            supervisor.close();
        }
        if (background != null) {
            background.shutdownNow();
        }
    }

    @Override
    public void started(Child child) {
        current = child;
    }

    @Override
    public void emit(Emit emit) {
        while (!budget.hasRoomFor(emit)) {
            if (supervisor.stopping()) {
                return;
            }
            LockSupport.parkNanos(BACK_PRESSURE_PAUSE_NANOS);
        }
        sender.emit(emit);
        budget.sent(emit);
    }

    @Override
    public void settle(byte kind, ByteBuffer body) {
        if (kind == Frame.ADOPT) {
            long tree = body.getLong();
            sender.startTree(tree, tree);
        } else if (kind == Frame.ENDED) {
            count(body.get() != 0, body.getLong());
        } else {
            throw new IllegalArgumentException("a spout sent a frame of kind " + kind);
        }
    }

    /** Counts a tree in Storm's statistics, by answering a tuple that is in none. */
    private void count(boolean acked, long millis) {
        if (sender.executor().samplerCheck()) {
            TupleImpl tuple = new TupleImpl(context, new Values(), IdleSpout.ID, context.getThisTaskId(), IdleSpout.STREAM);
            tuple.setProcessSampleStartTime(System.currentTimeMillis() - millis);
            if (acked) {
                collector.ack(tuple);
            } else {
                collector.fail(tuple);
            }
        }
    }

    @Override
    public void reportError(Throwable error) {
        collector.reportError(error);
    }
}

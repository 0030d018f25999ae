package rs.storm.bridge;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.ObjectReader;

/**
 * Takes the ackers' reports and the notices for the trees that bolts start, and passes them on.
 *
 * <p>Such a bolt's queue can be full of input while it waits for the bolts after it. If those, or an
 * acker, had to wait for room in that queue, none could go on. This task always has room.
 */
public final class OutcomeRelay implements IBolt {
    /** As {@code nimbus/definition.rs} has it. */
    static final String STREAM = "#outcomes";

    private static final long serialVersionUID = 1L;

    private final transient Frame frame = new Frame();
    /** For each task, the frames that have yet to be sent, and the thread that waits to send them. */
    private final transient Map<Integer, ByteArrayOutputStream> unsent = new HashMap<>();
    private final transient Map<Integer, ExecutorService> senders = new HashMap<>();
    /** The task of each tree. A lost tree gets no report, so the older ones are forgotten in turn. */
    private transient Map<Long, Integer> owners = new HashMap<>();
    private transient Map<Long, Integer> olderOwners = new HashMap<>();
    private transient long generationNanos;
    private transient long generationStart;
    private transient SpoutSender sender;
    private transient LocalQueueBudget budget;
    private transient ExecutorService toAckers;
    private transient volatile boolean stopping;

    /** Storm makes one for the topology. */
    public OutcomeRelay() {}

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext task, OutputCollector output) {
        boolean timesOut = ObjectReader.getBoolean(conf.get("topology.enable.message.timeouts"), true);
        generationNanos = timesOut ? TimeUnit.SECONDS.toNanos(2L * task.maxTopologyMessageTimeout()) : Long.MAX_VALUE;
        generationStart = System.nanoTime();
        budget = new LocalQueueBudget(task);
        sender = new SpoutSender(conf, task, output, () -> stopping);
        toAckers = Executors.newSingleThreadExecutor(Child.daemons("rust-relay"));
    }

    @Override
    public void execute(Tuple input) {
        if (System.nanoTime() - generationStart > generationNanos) {
            generationStart = System.nanoTime();
            olderOwners = owners;
            owners = new HashMap<>();
        }
        if (input.getSourceStreamId().equals(RustSpout.NOTICE_STREAM)) {
            take(input);
            return;
        }
        byte kind = RustSpout.kindOfReport(input);
        if (kind == 0) {
            return;
        }
        Long tree = input.getLong(0);
        Integer owner = owners.containsKey(tree) ? owners.remove(tree) : olderOwners.remove(tree);
        if (owner != null) {
            if (kind == Frame.RESET) {
                owners.put(tree, owner);
            }
            passOn(owner, frame.begin(kind).putLong(tree));
        }
    }

    /** A tuple has a frame kind, and then a tree to adopt, or a task and its notices. */
    private void take(Tuple input) {
        ByteBuffer body = ByteBuffer.wrap(input.getBinary(0));
        budget.received(input.getSourceTask(), body.remaining());
        if (body.get() == Frame.ADOPT) {
            long tree = body.getLong();
            owners.put(tree, input.getSourceTask());
            toAckers.execute(() -> sender.startTree(tree, tree));
        } else {
            passOn(body.getInt(), frame.begin(Frame.NOTICE).putBytes(Frame.getBytes(body)));
            toAckers.execute(() -> sender.ack(input));
        }
    }

    /** All that comes while a task has no room goes in one tuple. */
    private void passOn(int task, Frame news) {
        ByteArrayOutputStream frames = unsent.computeIfAbsent(task, unused -> new ByteArrayOutputStream());
        synchronized (frames) {
            if (frames.size() == 0) {
                senders.computeIfAbsent(task, unused -> Executors.newSingleThreadExecutor(Child.daemons("rust-relay-" + task)))
                    .execute(() -> sender.emitDirect(task, STREAM, takeAll(frames)));
            }
            try {
                news.writeTo(frames);
            } catch (IOException impossible) {
                throw new UncheckedIOException(impossible);
            }
        }
    }

    private static byte[] takeAll(ByteArrayOutputStream frames) {
        synchronized (frames) {
            byte[] all = frames.toByteArray();
            frames.reset();
            return all;
        }
    }

    @Override
    public void cleanup() {
        stopping = true;
        senders.values().forEach(ExecutorService::shutdownNow);
        if (toAckers != null) {
            toAckers.shutdownNow();
        }
    }
}

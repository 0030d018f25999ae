package rs.storm.bridge;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;
import org.apache.storm.executor.Executor;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.utils.ObjectReader;
import org.apache.storm.utils.Utils;

/** Keeps one task's child running: starts it, reads it, and replaces it when it dies or hangs. */
final class ChildSupervisor {
    private static final long FIRST_PAUSE_MILLIS = 100;
    private static final long LONGEST_PAUSE_MILLIS = 10_000;
    /** A child that exits in good order was told to, most likely just before its worker is. */
    private static final long PAUSE_AFTER_HALT_MILLIS = 2_000;
    private static final long CLEANUP_MILLIS = 2_500;
    private static final int START_SECS = 60;
    /** The exit status of a child whose state a newer task has taken over. */
    private static final int FENCED_STATUS = 113;

    static final ScheduledExecutorService WATCHDOG =
        Executors.newSingleThreadScheduledExecutor(Child.daemons("rust-watchdog"));
    private static volatile boolean workerStopping;

    static {
        // Storm closes its executors one by one. Meanwhile no child may be started again.
        try {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> workerStopping = true));
        } catch (IllegalStateException stoppingAlready) {
            workerStopping = true;
        }
    }

    private final TopologyContext context;
    private final ChildListener listener;
    private final String name;
    private final Frame start;
    private final TaskReport report;
    private final int silenceSecs;
    private final Map<String, LongConsumer> counters = new HashMap<>();
    /** Counted down by the watchdog, so that a pause of the whole JVM does not count. */
    private final AtomicInteger secondsLeft = new AtomicInteger();
    private volatile boolean closed;
    private volatile boolean silent;
    private volatile Child running;
    private Child ready;
    private boolean hasAcked;

    ChildSupervisor(Map<String, Object> conf, TopologyContext context, Executor executor, ChildListener listener) {
        this.context = context;
        this.listener = listener;
        report = new TaskReport(executor);
        name = "`" + context.getThisComponentId() + "` (task " + context.getThisTaskId() + ")";
        start = startFrame(conf, context);
        silenceSecs = ObjectReader.getInt(conf.get("topology.subprocess.timeout.secs"),
            ObjectReader.getInt(conf.get("supervisor.worker.timeout.secs"), 30));
    }

    private static Frame startFrame(Map<String, Object> conf, TopologyContext context) {
        Frame frame = new Frame().begin(Frame.START).putInt(context.getThisTaskId());
        frame.putText(context.getStormId()).putInt(context.getTaskToComponent().size());
        context.getTaskToComponent().forEach((task, component) -> {
            frame.putInt(task).putText(component);
            frame.room(1).put((byte) (context.getThisWorkerTasks().contains(task) ? 1 : 0));
        });
        Map<String, Object> plain = new HashMap<>(conf);
        plain.values().removeIf(value -> !isPlain(value));
        ValueCodec.write(frame, plain);
        return frame;
    }

    /** A host's storm.yaml can hold what JSON cannot, such as a date. */
    private static boolean isPlain(Object value) {
        try {
            ValueCodec.write(new Frame(), value);
            return true;
        } catch (IllegalArgumentException notPlain) {
            return false;
        }
    }

    void start() {
        Child.daemon("rust-" + context.getThisComponentId() + "-" + context.getThisTaskId(), () -> {
            try {
                supervise();
            } catch (InterruptedException stop) {
                Thread.currentThread().interrupt();
            }
        });
    }

    synchronized Child awaitChild() throws InterruptedException {
        while (ready == null) {
            wait();
        }
        return ready;
    }

    private synchronized void setReady(Child child) {
        ready = child;
        notifyAll();
    }

    boolean stopping() {
        return closed || workerStopping;
    }

    void close() {
        closed = true;
        Child child = running;
        if (child != null) {
            try {
                child.halt(CLEANUP_MILLIS);
            } catch (InterruptedException hurried) {
                child.kill();
                Thread.currentThread().interrupt();
            }
        }
    }

    private void supervise() throws InterruptedException {
        long pause = FIRST_PAUSE_MILLIS;
        while (!stopping()) {
            long began = System.nanoTime();
            hasAcked = false;
            String problem = runChild();
            // The search for a record that kills its process takes a death for each halving.
            if (hasAcked || TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began) > LONGEST_PAUSE_MILLIS) {
                pause = FIRST_PAUSE_MILLIS;
            }
            if (problem != null && !stopping()) {
                listener.reportError(new ChildError("The Rust process of " + name + " " + problem));
            }
            Thread.sleep(problem == null ? PAUSE_AFTER_HALT_MILLIS : pause);
            pause = Math.min(2 * pause, LONGEST_PAUSE_MILLIS);
        }
    }

    /** Runs one child to its end. Gives what went wrong, or null if it halted in good order. */
    private String runChild() throws InterruptedException {
        Child child;
        try {
            child = new Child(context);
        } catch (IOException cause) {
            return "could not be started: " + cause.getMessage();
        }
        running = child;
        silent = false;
        secondsLeft.set(Math.max(START_SECS, silenceSecs));
        ScheduledFuture<?> watch = WATCHDOG.scheduleWithFixedDelay(() -> check(child), 1, 1, TimeUnit.SECONDS);
        boolean greeted = false;
        String problem = null;
        try {
            child.awaitGreeting();
            greeted = true;
            child.write(start);
            listener.started(child);
            setReady(child);
            serve(child);
        } catch (EOFException exited) {
            // Its exit status tells the rest.
        } catch (IOException | RuntimeException | LinkageError cause) {
            problem = "was stopped: " + cause;
        } finally {
            watch.cancel(false);
            setReady(null);
        }
        int status = child.reap();
        if (!stopping()) {
            listener.ended();
        }
        if (silent) {
            problem = greeted ? "was killed after " + silenceSecs + " s without a heartbeat"
                : "was killed, as it did not call `serve_if_worker` in time";
        } else if (problem == null && !greeted) {
            problem = "could not start on this host, and " + describe(status);
        } else if (problem == null && status != 0) {
            problem = describe(status);
        }
        String output = child.lastOutput();
        String lastOutput = output.isEmpty() ? "" : ". Its last output:\n" + output;
        if (status == FENCED_STATUS && !stopping()) {
            endWorker("The worker of " + name + " ends, as a newer task has its state" + lastOutput);
        }
        return problem == null ? null : problem + lastOutput;
    }

    /**
     * A new child would take the state back, and the two tasks would fence each other in turns. Only
     * Storm knows which of them is stale: it starts this worker again only if it is still assigned.
     */
    private void endWorker(String reason) {
        try {
            listener.reportError(new ChildError(reason));
        } finally {
            Utils.exitProcess(FENCED_STATUS, reason);
        }
    }

    private static String describe(int status) {
        return status > 128 ? "died of signal " + (status - 128) : "exited with status " + status;
    }

    private void check(Child child) {
        if (secondsLeft.decrementAndGet() < 0) {
            silent = true;
            child.kill();
        }
    }

    private void serve(Child child) throws IOException {
        while (true) {
            ByteBuffer frame = child.read();
            // Time in which we do not listen is not the child's silence.
            secondsLeft.set(Integer.MAX_VALUE);
            byte kind = frame.get();
            if (kind == Frame.PACK || kind == Frame.TUPLE) {
                if (!stopping()) {
                    listener.emit(new Emit(kind, frame));
                }
            } else if (kind == Frame.ERROR) {
                listener.reportError(new ChildError(Frame.getText(frame)));
            } else if (kind == Frame.REPORT) {
                report.set(Frame.getText(frame));
            } else if (kind == Frame.COUNT) {
                counters.computeIfAbsent(Frame.getText(frame), key -> context.registerCounter(key)::inc)
                    .accept(frame.getLong());
            } else if (kind != Frame.HEARTBEAT && !stopping()) {
                // Once emits are dropped, an ack would vouch for children that never left.
                listener.settle(kind, frame);
                hasAcked |= kind == Frame.ACK;
            }
            listener.afterFrame();
            secondsLeft.set(silenceSecs);
        }
    }
}

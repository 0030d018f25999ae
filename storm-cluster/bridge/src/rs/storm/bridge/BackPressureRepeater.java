package rs.storm.bridge;

import java.util.concurrent.TimeUnit;
import org.apache.storm.daemon.worker.BackPressureTracker;
import org.apache.storm.daemon.worker.WorkerState;
import org.apache.storm.executor.Executor;
import org.apache.storm.utils.JCQueue;

/**
 * Tells other workers again that an executor is full, for as long as their tuples still pile up.
 *
 * <p>Storm says so once, and an older "there is room" from another thread can overtake that. It
 * repeats itself only after 10,000 more tuples, and that many packs do not fit in a heap.
 */
final class BackPressureRepeater implements Runnable {
    private static final long PERIOD_MILLIS = 20;

    private final JCQueue queue;
    private final WorkerState worker;
    private final BackPressureTracker tracker;
    private int piledUp;

    private BackPressureRepeater(Executor executor) {
        queue = executor.getReceiveQueue();
        worker = executor.getWorkerData();
        tracker = StormInternals.field(worker, BackPressureTracker.class);
    }

    static void repeatFor(Executor executor) {
        ChildSupervisor.WATCHDOG.scheduleWithFixedDelay(
            new BackPressureRepeater(executor), PERIOD_MILLIS, PERIOD_MILLIS, TimeUnit.MILLISECONDS);
    }

    @Override
    public void run() {
        int before = piledUp;
        piledUp = queue.getOverflowCount();
        if (piledUp > before) {
            worker.getReceiver().sendBackPressureStatus(tracker.getCurrStatus());
        }
    }
}

package rs.storm.bridge;

import java.util.Queue;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.executor.Executor;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.AddressedTuple;

/**
 * A bolt executor's unbounded queue of tuples that found their receiver full. While it holds any,
 * the child must be held back.
 *
 * <p>Storm drains that queue only between calls of {@code execute}. An executor that waits there
 * for a child that is held back would wait for ever, so it lends the job to the reading threads.
 */
final class Overflow {
    private final Executor executor;
    private final Thread executorThread = Thread.currentThread();
    private boolean lent;

    private Overflow(Executor executor) {
        this.executor = executor;
    }

    /** The one that all tasks of the calling executor share. */
    static Overflow of(TopologyContext context, OutputCollector collector) {
        String key = Overflow.class.getName();
        if (context.getExecutorData(key) == null) {
            Executor executor = StormInternals.executorOf(collector);
            context.setExecutorData(key, new Overflow(executor));
            BackPressureRepeater.repeatFor(executor);
        }
        return (Overflow) context.getExecutorData(key);
    }

    /** The executor thread lends before it may block, and takes the job back before it returns. */
    synchronized void lend(boolean lend) {
        lent = lend;
    }

    /** Moves on what can be moved, and tells whether nothing is left. */
    boolean drain() {
        Queue<AddressedTuple> pending = executor.getPendingEmits();
        if (pending.isEmpty()) {
            return true;
        }
        synchronized (this) {
            if (!lent) {
                LockSupport.unpark(executorThread);
                return false;
            }
            for (AddressedTuple next = pending.peek(); next != null; next = pending.peek()) {
                if (!executor.getExecutorTransfer().tryTransfer(next, null)) {
                    return false;
                }
                pending.poll();
            }
            return true;
        }
    }
}

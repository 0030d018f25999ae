package rs.storm.bridge;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.storm.executor.Executor;
import org.apache.storm.metric.internal.MultiCountStat;
import org.slf4j.LoggerFactory;

/**
 * Carries a child's figures to Nimbus, as the name of a stream that has transferred nothing. See
 * {@code src/nimbus/task_report.rs}.
 */
final class TaskReport {
    /** Storm's own streams start like this, and its UI leaves them out. */
    private static final String PREFIX = "__rust ";

    private final Executor executor;
    private boolean isUnsupported;
    private String name;

    TaskReport(Executor executor) {
        this.executor = executor;
    }

    void set(String json) {
        if (isUnsupported) {
            return;
        }
        try {
            rename(PREFIX + json);
        } catch (LinkageError | IllegalStateException missing) {
            isUnsupported = true;
            LoggerFactory.getLogger(TaskReport.class).warn("This Storm cannot carry a task's own figures: {}", missing.toString());
        }
    }

    private void rename(String next) {
        MultiCountStat<?> transferred = executor.getStats().getTransferred();
        @SuppressWarnings("unchecked")
        Map<String, Object> counts = StormInternals.field(transferred, ConcurrentHashMap.class);
        if (name == null) {
            executor.getStats().transferredTuples(next, 0);
        } else if (!name.equals(next)) {
            // Each count has a timer, so the one is kept. A heartbeat in between finds both names.
            counts.put(next, counts.get(name));
            counts.remove(name);
        }
        name = next;
    }
}

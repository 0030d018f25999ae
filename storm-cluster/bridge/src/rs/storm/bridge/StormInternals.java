package rs.storm.bridge;

import java.lang.reflect.Field;
import java.util.Arrays;
import org.apache.storm.executor.Executor;
import org.apache.storm.task.IOutputCollector;
import org.apache.storm.task.OutputCollector;

/** The parts of Storm that the bridge needs, and that are no part of its API. */
final class StormInternals {
    /** Each class under {@code org.apache.storm}, and then its methods. */
    private static final String[] METHODS = {
        "daemon.StormCommon hasEventLoggers",
        "daemon.Task getOutgoingTasks getTuple sendToEventLogger",
        "daemon.worker.BackPressureTracker getCurrStatus",
        "daemon.worker.WorkerState getIsTopologyActive getReceiver",
        "executor.Executor getExecutorTransfer getPendingEmits getReceiveQueue getWorkerData samplerCheck",
        "executor.ExecutorTransfer tryTransfer",
        "messaging.IConnection sendBackPressureStatus",
        "tuple.TupleImpl getAckVal updateAckVal getProcessSampleStartTime setProcessSampleStartTime",
        "utils.JCQueue consume getOverflowCount",
    };

    private StormInternals() {}

    /** Comes first in each task. The JVM would notice only at a call, perhaps days later. */
    static void check() {
        Arrays.stream(METHODS).forEach(StormInternals::require);
    }

    static void require(String line) {
        String[] names = line.split(" ");
        try {
            Class<?> owner = Class.forName("org.apache.storm." + names[0], false, StormInternals.class.getClassLoader());
            for (String name : Arrays.copyOfRange(names, 1, names.length)) {
                if (Arrays.stream(owner.getMethods()).noneMatch(method -> method.getName().equals(name))) {
                    throw lacking(names[0] + "." + name, null);
                }
            }
        } catch (ClassNotFoundException missing) {
            throw lacking(names[0], missing);
        }
    }

    static Executor executorOf(OutputCollector collector) {
        return field(field(collector, IOutputCollector.class), Executor.class);
    }

    /** Fields are found by type, as their names have changed. */
    static <T> T field(Object owner, Class<T> type) {
        IllegalAccessException refusal = null;
        for (Field field : owner.getClass().getDeclaredFields()) {
            if (type.isAssignableFrom(field.getType())) {
                try {
                    field.setAccessible(true);
                    return type.cast(field.get(owner));
                } catch (IllegalAccessException refused) {
                    refusal = refused;
                }
            }
        }
        throw lacking("the " + type.getSimpleName() + " of " + owner.getClass().getName(), refusal);
    }

    private static IllegalStateException lacking(String what, Throwable cause) {
        return new IllegalStateException("this version of Storm does not let the Rust bridge reach " + what, cause);
    }
}

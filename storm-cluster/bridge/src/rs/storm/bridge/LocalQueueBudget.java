package rs.storm.bridge;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.task.TopologyContext;

/**
 * Bounds the bytes queued for each task of this worker, and wakes a task that is sent a tuple.
 * Storm's own queues count tuples however large they are, and their consumers poll.
 */
final class LocalQueueBudget {
    private static final long MAX_QUEUED_BYTES = 4 << 20;
    private static final Map<String, AtomicLong> QUEUED_BYTES = new ConcurrentHashMap<>();
    private static final Map<AtomicLong, Thread> CONSUMERS = new ConcurrentHashMap<>();

    private final Map<Integer, AtomicLong> queued = new HashMap<>();
    private final AtomicLong own;

    /** To be called on the task's executor thread. */
    LocalQueueBudget(TopologyContext context) {
        for (int task : context.getThisWorkerTasks()) {
            // In local mode one JVM runs many workers.
            String key = context.getStormId() + "/" + context.getThisWorkerPort() + "/" + task;
            queued.put(task, QUEUED_BYTES.computeIfAbsent(key, unused -> new AtomicLong()));
        }
        own = queued.get(context.getThisTaskId());
        CONSUMERS.put(own, Thread.currentThread());
    }

    boolean hasRoomFor(Emit emit) {
        AtomicLong bytes = queued.get(emit.task);
        return bytes == null || bytes.get() < MAX_QUEUED_BYTES;
    }

    void sent(Emit emit) {
        AtomicLong bytes = queued.get(emit.task);
        if (bytes != null) {
            bytes.addAndGet(emit.packBytes);
            LockSupport.unpark(CONSUMERS.get(bytes));
        }
    }

    void received(int sourceTask, int packBytes) {
        if (queued.containsKey(sourceTask)) {
            own.addAndGet(-packBytes);
        }
    }
}

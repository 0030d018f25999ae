package rs.storm.bridge;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.executor.Executor;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.AddressedTuple;
import org.apache.storm.utils.JCQueue;

/**
 * Passes the ackers' reports on to the tasks that own the trees. The resource-aware scheduler fails
 * on a bolt that subscribes to the ackers, so there each owner has a task of the idle spout instead.
 */
final class ReportForwarder implements JCQueue.Consumer {
    private static final long PAUSE_NANOS = 500_000;

    private final Executor executor;
    private final List<Integer> standIns;
    private final List<Integer> owners;

    ReportForwarder(TopologyContext context, Executor executor) {
        this.executor = executor;
        standIns = context.getComponentTasks(IdleSpout.ID);
        owners = owners(context);
    }

    /** In order, and none if the ackers report to them directly. */
    static List<Integer> owners(TopologyContext context) {
        List<Integer> owners = new ArrayList<>();
        context.getTargets(IdleSpout.ID).getOrDefault(IdleSpout.STREAM, Collections.emptyMap())
            .keySet().forEach(component -> owners.addAll(context.getComponentTasks(component)));
        Collections.sort(owners);
        return owners;
    }

    /** The task that the ackers must report this task's trees to. */
    static int addressOf(TopologyContext context) {
        int index = owners(context).indexOf(context.getThisTaskId());
        return index < 0 ? context.getThisTaskId() : context.getComponentTasks(IdleSpout.ID).get(index);
    }

    /** Keeps the executor's thread until the worker stops, since Storm's own loop would drop these reports. */
    void run() {
        while (true) {
            if (executor.getReceiveQueue().consume(this) == 0) {
                pause();
            }
        }
    }

    @Override
    public void accept(Object event) {
        AddressedTuple report = (AddressedTuple) event;
        if (RustSpout.kindOfReport(report.getTuple()) != 0) {
            AddressedTuple forwarded = new AddressedTuple(owners.get(standIns.indexOf(report.getDest())), report.getTuple());
            while (!executor.getExecutorTransfer().tryTransfer(forwarded, null)) {
                pause();
            }
        }
    }

    @Override
    public void flush() {}

    private static void pause() {
        LockSupport.parkNanos(PAUSE_NANOS);
        if (Thread.interrupted()) {
            throw new IllegalStateException(new InterruptedException());
        }
    }
}

package rs.storm.bridge;

import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.executor.Executor;
import org.apache.storm.spout.ISpout;
import org.apache.storm.spout.ISpoutOutputCollector;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;

/**
 * Emits nothing. Only a spout has the stream on which ackers hear of a new tree, so {@link
 * SpoutSender} names this one as the sender. It need not be alive for that, unless it is the
 * {@link ReportForwarder}.
 */
public final class IdleSpout implements ISpout {
    /** Its id and its one stream, as {@code plan/definition.rs} declares them. */
    static final String ID = "~trees";
    static final String STREAM = "trees";

    private static final long serialVersionUID = 1L;

    /** Storm makes one for the topology. */
    public IdleSpout() {}

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector output) {
        if (!ReportForwarder.owners(context).isEmpty()) {
            ISpoutOutputCollector inner = StormInternals.field(output, ISpoutOutputCollector.class);
            new ReportForwarder(context, StormInternals.field(inner, Executor.class)).run();
        }
    }

    @Override
    public void nextTuple() {
        LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
    }

    @Override
    public void activate() {}

    @Override
    public void deactivate() {}

    @Override
    public void ack(Object id) {}

    @Override
    public void fail(Object id) {}

    @Override
    public void close() {}
}

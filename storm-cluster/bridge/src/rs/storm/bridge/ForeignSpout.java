package rs.storm.bridge;

import java.util.Map;
import org.apache.storm.spout.ISpout;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;

/** Stands for one task of a Java or multilang spout in a topology that Rust has built. */
public final class ForeignSpout implements ISpout {
    private static final long serialVersionUID = 1L;

    private transient ISpout spout;

    /** Storm makes one for each task. */
    public ForeignSpout() {}

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector output) {
        ForeignSpec spec = new ForeignSpec(conf, context);
        Object made = spec.isShell() ? new ShellSpout(spec.command()).setEnv(spec.environment()) : spec.construct();
        if (!(made instanceof ISpout)) {
            throw new IllegalArgumentException(made.getClass().getName() + " is no ISpout");
        }
        spout = (ISpout) made;
        spout.open(ComponentConf.of(conf), context, new ForeignSpoutCollector(output, spec));
    }

    @Override
    public void activate() {
        spout.activate();
    }

    @Override
    public void deactivate() {
        spout.deactivate();
    }

    @Override
    public void nextTuple() {
        spout.nextTuple();
    }

    @Override
    public void ack(Object id) {
        spout.ack(id);
    }

    @Override
    public void fail(Object id) {
        spout.fail(id);
    }

    @Override
    public void close() {
        if (spout != null) {
            spout.close();
        }
    }
}

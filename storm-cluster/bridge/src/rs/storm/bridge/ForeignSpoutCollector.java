package rs.storm.bridge;

import java.util.List;
import org.apache.storm.spout.SpoutOutputCollector;

/** Lets the keys of a foreign spout meet those of Rust components. */
final class ForeignSpoutCollector extends SpoutOutputCollector {
    private final ForeignSpec spec;

    ForeignSpoutCollector(SpoutOutputCollector storm, ForeignSpec spec) {
        super(storm);
        this.spec = spec;
    }

    @Override
    public List<Integer> emit(String stream, List<Object> values, Object messageId) {
        return super.emit(stream, spec.widenKeys(stream, values), messageId);
    }
}

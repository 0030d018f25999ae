package rs.storm.bridge;

import java.util.Collection;
import java.util.List;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.tuple.Tuple;

/** Lets the keys of a foreign bolt meet those of Rust components. */
final class ForeignBoltCollector extends OutputCollector {
    private final ForeignSpec spec;

    ForeignBoltCollector(OutputCollector storm, ForeignSpec spec) {
        super(storm);
        this.spec = spec;
    }

    @Override
    public List<Integer> emit(String stream, Collection<Tuple> anchors, List<Object> values) {
        return super.emit(stream, anchors, spec.widenKeys(stream, values));
    }
}

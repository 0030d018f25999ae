package rs.storm.bridge;

import java.util.Collection;
import java.util.List;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.tuple.Tuple;

/** Lets the keys of a foreign bolt meet those of Rust components. */
final class ForeignBoltCollector extends OutputCollector {
    private final Recipe recipe;

    ForeignBoltCollector(OutputCollector storm, Recipe recipe) {
        super(storm);
        this.recipe = recipe;
    }

    @Override
    public List<Integer> emit(String stream, Collection<Tuple> anchors, List<Object> values) {
        return super.emit(stream, anchors, recipe.widenKeys(stream, values));
    }
}

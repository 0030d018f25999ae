package rs.storm.bridge;

import java.util.List;
import org.apache.storm.spout.SpoutOutputCollector;

/** Lets the keys of a foreign spout meet those of Rust components. */
final class ForeignSpoutCollector extends SpoutOutputCollector {
    private final Recipe recipe;

    ForeignSpoutCollector(SpoutOutputCollector storm, Recipe recipe) {
        super(storm);
        this.recipe = recipe;
    }

    @Override
    public List<Integer> emit(String stream, List<Object> values, Object messageId) {
        return super.emit(stream, recipe.widenKeys(stream, values), messageId);
    }
}

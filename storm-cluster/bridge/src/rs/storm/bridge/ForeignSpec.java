package rs.storm.bridge;

import java.io.File;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.storm.generated.StreamInfo;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.IComponent;
import org.apache.storm.topology.OutputFieldsGetter;

/** What the submitter says of a Java class or a multilang command, in the component's conf. */
final class ForeignSpec {
    private final Map<String, Object> parts;
    private final TopologyContext context;

    ForeignSpec(Map<String, Object> conf, TopologyContext context) {
        parts = cast(conf.get("rust.foreign"));
        this.context = context;
    }

    @SuppressWarnings("unchecked")
    private static <T> T cast(Object json) {
        return (T) json;
    }

    boolean isShell() {
        return parts.containsKey("command");
    }

    String[] command() {
        List<String> words = cast(parts.get("command"));
        // Storm drops file modes as it unpacks. If this fails, starting the program says so.
        String program = words.get(0);
        if (program.indexOf('/') > 0) {
            new File(context.getCodeDir(), program).setExecutable(true);
        }
        return words.toArray(new String[0]);
    }

    Map<String, String> environment() {
        return cast(parts.get("env"));
    }

    /** The input fields that the class wants as Integer. */
    List<String> integerFields() {
        return cast(parts.getOrDefault("integers", Collections.emptyList()));
    }

    Object construct() {
        String name = cast(parts.get("class"));
        Object component = Constructors.call(name, cast(parts.get("args")));
        if (component instanceof IComponent) {
            checkStreams((IComponent) component);
        }
        return component;
    }

    private void checkStreams(IComponent component) {
        OutputFieldsGetter declared = new OutputFieldsGetter();
        component.declareOutputFields(declared);
        for (Map.Entry<String, StreamInfo> stream : declared.getFieldsDeclaration().entrySet()) {
            String id = stream.getKey();
            List<String> theirs = stream.getValue().get_output_fields();
            List<String> ours = context.getThisOutputFieldsForStreams().get(id);
            if (ours == null || ours.size() != theirs.size()) {
                throw new IllegalArgumentException(component.getClass().getName() + " declares stream `" + id
                    + "` with " + theirs + ", but `" + context.getThisComponentId() + "` is declared "
                    + (ours == null ? "without it" : "with " + ours));
            }
        }
    }

    /** Gives keys that must meet Rust's as Long, since a negative Integer has another hash. */
    List<Object> widenKeys(String stream, List<Object> values) {
        Map<String, List<Number>> keys = cast(parts.get("keys"));
        List<Number> positions = keys.get(stream);
        if (positions == null) {
            return values;
        }
        List<Object> widened = new ArrayList<>(values);
        for (Number position : positions) {
            int at = position.intValue();
            Object key = at < widened.size() ? widened.get(at) : null;
            if (key instanceof Integer || key instanceof Short || key instanceof Byte) {
                widened.set(at, ((Number) key).longValue());
            }
        }
        return widened;
    }
}

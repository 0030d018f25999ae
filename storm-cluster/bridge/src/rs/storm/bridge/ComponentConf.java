package rs.storm.bridge;

import java.util.HashMap;
import java.util.Map;

/** Storm drops most of its own keys from a component's configuration. This puts them back. */
final class ComponentConf {
    /** As {@code plan/conf.rs} writes it. */
    private static final String KEY = "rust.component.keys";

    private ComponentConf() {}

    static Map<String, Object> of(Map<String, Object> conf) {
        Map<String, Object> whole = new HashMap<>(conf);
        Object own = conf.get(KEY);
        if (own instanceof Map) {
            ((Map<?, ?>) own).forEach((key, value) -> whole.put(key.toString(), value));
        }
        return whole;
    }
}

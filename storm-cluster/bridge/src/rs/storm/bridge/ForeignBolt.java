package rs.storm.bridge;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicBoltExecutor;
import org.apache.storm.topology.IBasicBolt;
import org.apache.storm.topology.IComponent;
import org.apache.storm.topology.IStatefulComponent;
import org.apache.storm.topology.IWindowedBolt;
import org.apache.storm.topology.WindowedBoltExecutor;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;

/** Stands for one task of a Java or multilang bolt in a topology that Rust has built. */
public final class ForeignBolt implements IBolt {
    private static final long serialVersionUID = 1L;
    private static final String TICK = "topology.tick.tuple.freq.secs";

    private transient IBolt bolt;
    private transient TopologyContext context;
    private transient OutputCollector collector;
    private transient List<String> integerFields;

    /** Storm makes one for each task. */
    public ForeignBolt() {}

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext task, OutputCollector output) {
        context = task;
        collector = output;
        ForeignSpec spec = new ForeignSpec(conf, task);
        integerFields = spec.integerFields();
        Object made = spec.isShell() ? new ShellBolt(spec.command()).setEnv(spec.environment()) : spec.construct();
        bolt = asBolt(made);
        // Java's submitter would have added these, which include the lengths of a window.
        Map<String, Object> merged = ComponentConf.of(conf);
        Map<String, Object> own = made instanceof IComponent ? ((IComponent) made).getComponentConfiguration() : null;
        if (own != null) {
            merged.putAll(own);
            // Storm starts the ticks after this call, by the map that it has passed.
            Object tick = own.get(TICK);
            if (tick != null) {
                conf.putIfAbsent(TICK, tick);
            }
        }
        bolt.prepare(merged, task, new ForeignBoltCollector(output, spec));
    }

    private static IBolt asBolt(Object made) {
        String name = made.getClass().getName();
        if (made instanceof IStatefulComponent) {
            throw new IllegalArgumentException(name + " needs the checkpoints of a topology that Java has built");
        } else if (made instanceof IBolt) {
            return (IBolt) made;
        } else if (made instanceof IBasicBolt) {
            return new BasicBoltExecutor((IBasicBolt) made);
        } else if (made instanceof IWindowedBolt) {
            return new WindowedBoltExecutor((IWindowedBolt) made);
        }
        throw new IllegalArgumentException(name + " is no IBolt, IBasicBolt or IWindowedBolt");
    }

    @Override
    public void execute(Tuple input) {
        List<Object> values = null;
        for (int i = 0; i < input.size(); i++) {
            Object value = input.getValue(i);
            Object adapted;
            try {
                adapted = bolt instanceof ShellBolt ? forJson(value) : forJava(input, i);
            } catch (IllegalArgumentException cause) {
                collector.reportError(new ChildError("field `" + fieldName(input, i) + "` of stream `"
                    + input.getSourceStreamId() + "` from `" + input.getSourceComponent() + "` was refused: "
                    + cause.getMessage()));
                collector.fail(input);
                return;
            }
            if (adapted != value) {
                values = values == null ? new ArrayList<>(input.getValues()) : values;
                values.set(i, adapted);
            }
        }
        bolt.execute(values == null ? input : withValues((TupleImpl) input, values));
    }

    private static String fieldName(Tuple input, int index) {
        return index < input.getFields().size() ? input.getFields().get(index) : "#" + index;
    }

    /** Other tasks of this worker may have been given the same list of values. */
    private Tuple withValues(TupleImpl input, List<Object> values) {
        TupleImpl copy = new TupleImpl(context, values, input.getSourceComponent(), input.getSourceTask(),
            input.getSourceStreamId(), input.getMessageId());
        if (input.getProcessSampleStartTime() != null) {
            copy.setProcessSampleStartTime(input.getProcessSampleStartTime());
        }
        return copy;
    }

    private Object forJava(Tuple input, int index) {
        Object value = input.getValue(index);
        if (integerFields.isEmpty() || value == null || value instanceof Integer
            || !integerFields.contains(fieldName(input, index))) {
            return value;
        }
        if (value instanceof Long && (Long) value == ((Long) value).intValue()) {
            return ((Long) value).intValue();
        }
        throw new IllegalArgumentException(value + " does not fit an Integer");
    }

    /** Storm's JSON writer dies of a byte[], and writes what is not finite as null or as no JSON at all. */
    private static Object forJson(Object value) {
        if ((value instanceof Double || value instanceof Float) && !Double.isFinite(((Number) value).doubleValue())) {
            throw new IllegalArgumentException("JSON has no NaN and no infinity");
        } else if (value instanceof byte[]) {
            List<Object> numbers = new ArrayList<>();
            for (byte item : (byte[]) value) {
                numbers.add(Byte.toUnsignedInt(item));
            }
            return numbers;
        } else if (value instanceof List) {
            List<Object> items = new ArrayList<>();
            ((List<?>) value).forEach(item -> items.add(forJson(item)));
            return items;
        } else if (value instanceof Map) {
            Map<Object, Object> entries = new HashMap<>();
            ((Map<?, ?>) value).forEach((key, item) -> entries.put(String.valueOf(key), forJson(item)));
            return entries;
        }
        return value;
    }

    @Override
    public void cleanup() {
        if (bolt != null) {
            bolt.cleanup();
        }
    }
}

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.TupleUtils;

/** Packs as {@link Packed} does, and counts the words of many packs before it sends them, as our operators do. */
final class Combined {
    private static final int PACKS_PER_FLUSH = 128;

    private Combined() {}

    static void wire(TopologyBuilder builder, Config conf, WordCount.Job job) {
        conf.setMaxSpoutPending(2 * PACKS_PER_FLUSH * WordCount.TASKS);
        builder.setSpout("lines", new Packed.Lines(job));
        builder.setBolt("split", new Split(), WordCount.TASKS).shuffleGrouping("lines");
        builder.setBolt("count", new Count(job), WordCount.TASKS).directGrouping("split");
    }

    static final class Split extends BaseRichBolt {
        private final Map<String, long[]> counts = new HashMap<>();
        private final List<Tuple> held = new ArrayList<>();
        private transient OutputCollector out;
        private transient List<Integer> counters;
        private transient ByteBuffer[] packs;

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
            out = collector;
            counters = context.getComponentTasks("count");
            packs = new ByteBuffer[counters.size()];
            Arrays.setAll(packs, task -> ByteBuffer.allocate(2 << 20));
        }

        @Override
        public void execute(Tuple input) {
            boolean isTick = TupleUtils.isTick(input);
            if (!isTick) {
                Packed.forEachString(input.getBinary(0),
                    line -> WordCount.forEachWord(line, word -> counts.computeIfAbsent(word, key -> new long[1])[0]++));
                held.add(input);
            }
            if (held.size() >= (isTick ? 1 : PACKS_PER_FLUSH)) {
                flush();
            }
        }

        private void flush() {
            counts.forEach((word, count) -> {
                ByteBuffer pack = packs[Math.floorMod(word.hashCode(), packs.length)];
                Packed.put(pack, word);
                pack.putLong(count[0]);
            });
            for (int i = 0; i < packs.length; i++) {
                out.emitDirect(counters.get(i), held, new Values((Object) Packed.seal(packs[i])));
            }
            held.forEach(out::ack);
            held.clear();
            counts.clear();
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(true, new Fields("counts"));
        }
    }

    static final class Count extends WordCount.Counter {
        Count(WordCount.Job job) {
            super(job);
        }

        @Override
        void countWordsOf(Tuple counts) {
            for (ByteBuffer pack = ByteBuffer.wrap(counts.getBinary(0)); pack.hasRemaining(); ) {
                byte[] word = new byte[pack.getShort()];
                pack.get(word);
                add(new String(word, StandardCharsets.UTF_8), pack.getLong());
            }
        }
    }
}

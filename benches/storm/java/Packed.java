import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.storm.Config;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** Our packing, by hand: many strings to a byte array, emitted directly to the task of their key. */
final class Packed {
    /** Some 64 KiB, as our packs have. */
    private static final int LINES_PER_PACK = 460;
    private static final int ROOM = 256 << 10;

    private Packed() {}

    static void wire(TopologyBuilder builder, Config conf, WordCount.Job job) {
        // As many lines as our default.
        conf.setMaxSpoutPending(65_536 / LINES_PER_PACK);
        builder.setSpout("lines", new Lines(job));
        builder.setBolt("split", new Split(), WordCount.TASKS).shuffleGrouping("lines");
        builder.setBolt("count", new Count(job), WordCount.TASKS).directGrouping("split");
    }

    static void put(ByteBuffer pack, String text) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        pack.putShort((short) bytes.length).put(bytes);
    }

    static byte[] seal(ByteBuffer pack) {
        byte[] bytes = Arrays.copyOf(pack.array(), pack.position());
        pack.clear();
        return bytes;
    }

    static void forEachString(byte[] pack, Consumer<String> take) {
        for (int at = 0; at < pack.length; ) {
            int length = (pack[at] & 0xff) << 8 | pack[at + 1] & 0xff;
            take.accept(new String(pack, at + 2, length, StandardCharsets.UTF_8));
            at += 2 + length;
        }
    }

    static final class Lines extends Book {
        private transient ByteBuffer pack;

        Lines(WordCount.Job job) {
            super(job, LINES_PER_PACK);
        }

        @Override
        Object valueOf(List<String> lines) {
            if (pack == null) {
                pack = ByteBuffer.allocate(ROOM);
            }
            lines.forEach(line -> put(pack, line));
            return seal(pack);
        }
    }

    static final class Split extends BaseBasicBolt {
        private transient List<Integer> counters;
        private transient ByteBuffer[] packs;

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context) {
            counters = context.getComponentTasks("count");
            packs = new ByteBuffer[counters.size()];
            Arrays.setAll(packs, task -> ByteBuffer.allocate(ROOM));
        }

        @Override
        public void execute(Tuple lines, BasicOutputCollector out) {
            Consumer<String> route = word -> put(packs[Math.floorMod(word.hashCode(), packs.length)], word);
            forEachString(lines.getBinary(0), line -> WordCount.forEachWord(line, route));
            for (int i = 0; i < packs.length; i++) {
                out.emitDirect(counters.get(i), new Values((Object) seal(packs[i])));
            }
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(true, new Fields("words"));
        }
    }

    static final class Count extends WordCount.Counter {
        Count(WordCount.Job job) {
            super(job);
        }

        @Override
        void countWordsOf(Tuple words) {
            forEachString(words.getBinary(0), this::count);
        }
    }
}

import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.BoltDeclarer;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.TupleUtils;

/** Submits a Java contender, and holds what they have in common. The rules are in cluster.rs. */
public final class WordCount {
    static final int TASKS = 2;

    private WordCount() {}

    /** Takes NAME FOLDER WORKERS WARM_SECS MEASURED_SECS split|FORWARDERS STYLE [ARGUMENT...]. */
    public static void main(String[] args) throws Exception {
        Integer forwarders = args[5].equals("split") ? null : Integer.valueOf(args[5]);
        Job job = new Job(args[1], Long.parseLong(args[3]), Long.parseLong(args[4]), forwarders);
        Config conf = new Config();
        conf.setNumWorkers(Integer.parseInt(args[2]));
        conf.put(Config.TOPOLOGY_STATS_SAMPLE_RATE, 0.05);
        conf.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
        if (!args[6].equals("paced")) {
            // By default an idle executor spins for a while, on cores that others need.
            conf.put(Config.TOPOLOGY_BOLT_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
            conf.put(Config.TOPOLOGY_BACKPRESSURE_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
        }
        TopologyBuilder builder = new TopologyBuilder();
        switch (args[6]) {
            case "paced" -> Paced.wire(builder, job);
            case "numbered" -> Numbered.wire(builder, conf, job, args.length > 7 ? Long.valueOf(args[7]) : null);
            case "drpc" -> Exclaim.wire(builder);
            case "combined" -> Combined.wire(builder, conf, job);
            case "packed" -> Packed.wire(builder, conf, job);
            case "shells" -> Shells.wire(builder, conf, job, Arrays.copyOfRange(args, 7, args.length));
            default -> Single.wire(builder, conf, job);
        }
        StormSubmitter.submitTopology(args[0], conf, builder.createTopology());
    }

    /** Adds the bolts between `lines` and `count`, and gives the id of the last. */
    static String addMiddle(Job job, Function<String, BoltDeclarer> addBolt) {
        if (job.forwarders() == null) {
            addBolt.apply("split").shuffleGrouping("lines");
            return "split";
        }
        String last = "lines";
        for (int i = 0; i < job.forwarders(); i++) {
            addBolt.apply("forward-" + i).shuffleGrouping(last);
            last = "forward-" + i;
        }
        return last;
    }

    record Job(String folder, long warmSecs, long measuredSecs, Integer forwarders) implements Serializable {
        void publish(String file, String text) {
            try {
                Path partial = Files.writeString(Path.of(folder, "." + file), text);
                Files.move(partial, Path.of(folder, file), StandardCopyOption.ATOMIC_MOVE);
            } catch (IOException cause) {
                throw new UncheckedIOException(cause);
            }
        }
    }

    /** The book separates words by spaces alone, and this is quicker than String.split. */
    static void forEachWord(String line, Consumer<String> take) {
        for (int start = 0, end; start < line.length(); start = end + 1) {
            end = line.indexOf(' ', start);
            if (end < 0) {
                end = line.length();
            }
            if (end > start) {
                take.accept(line.substring(start, end));
            }
        }
    }

    /** Storm tells no bolt of the end, so this writes its counts after a second without input. */
    abstract static class Counter extends BaseBasicBolt {
        private final Job job;
        private final Map<String, long[]> counts = new HashMap<>();
        private int task;
        private boolean busy;

        Counter(Job job) {
            this.job = job;
        }

        abstract void countWordsOf(Tuple input);

        final void count(String word) {
            add(word, 1);
        }

        final void add(String word, long times) {
            long[] count = counts.get(word);
            if (count == null) {
                counts.put(word, new long[] {times});
            } else {
                count[0] += times;
            }
        }

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context) {
            task = context.getThisTaskIndex();
        }

        @Override
        public void execute(Tuple input, BasicOutputCollector out) {
            boolean isTick = TupleUtils.isTick(input);
            if (!isTick) {
                countWordsOf(input);
            } else if (!busy) {
                StringBuilder text = new StringBuilder();
                counts.forEach((word, count) -> text.append(count[0]).append('\t').append(word).append('\n'));
                job.publish("counts-" + task, text.toString());
            }
            busy = !isTick;
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }
}

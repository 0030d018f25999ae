import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.storm.Config;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.topology.base.BaseWindowedBolt;
import org.apache.storm.topology.base.BaseWindowedBolt.Duration;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.windowing.TupleWindow;

/** The jobs on numbered records, with one tuple for each. The rules are in numbered.rs. */
final class Numbered {
    private static final int KEYS = 100;
    private static final int WINDOW_MILLIS = 10_000;
    private static final Fields RECORD = new Fields("key", "number");

    private Numbered() {}

    /** One record in {@code oneIn} fails. With null, the job is the one with windows. */
    static void wire(TopologyBuilder builder, Config conf, WordCount.Job job, Long oneIn) {
        Single.batchQueues(conf);
        builder.setSpout("numbers", new Numbers(job, oneIn == null ? Long.MAX_VALUE : oneIn));
        Fields key = new Fields("key");
        if (oneIn != null) {
            conf.setMaxSpoutPending(25_000);
            builder.setBolt("forward", new Forward(), WordCount.TASKS).shuffleGrouping("numbers");
            builder.setBolt("refuse", new Refuse(oneIn), WordCount.TASKS).fieldsGrouping("forward", key);
            return;
        }
        conf.setMaxSpoutPending(100_000);
        // By default the watermark moves once a second, and the spout would mostly wait for it.
        BaseWindowedBolt measure = new Measure().withTumblingWindow(Duration.of(WINDOW_MILLIS))
            .withTimestampField("number").withWatermarkInterval(Duration.of(20));
        builder.setBolt("measure", measure, WordCount.TASKS).fieldsGrouping("numbers", key);
        builder.setBolt("check", new Check(job)).globalGrouping("measure");
    }

    static final class Numbers extends BaseRichSpout {
        private final WordCount.Job job;
        private final long oneIn;
        private transient SpoutOutputCollector out;
        private long last;
        private long acked;
        private long ackedWhenWarm = -1;
        private long spanStart;
        private boolean measured;

        Numbers(WordCount.Job job, long oneIn) {
            this.job = job;
            this.oneIn = oneIn;
        }

        @Override
        public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
            out = collector;
            spanStart = System.nanoTime();
        }

        @Override
        public void nextTuple() {
            Long number = ++last;
            out.emit(new Values(number % KEYS, number), number);
        }

        @Override
        public void ack(Object number) {
            if ((Long) number % oneIn == 0) {
                job.publish("failed", number + " was acked");
            }
            if (++acked % 256 != 0 || measured) {
                return;
            }
            long now = System.nanoTime();
            long seconds = TimeUnit.NANOSECONDS.toSeconds(now - spanStart);
            if (ackedWhenWarm < 0 && seconds >= job.warmSecs()) {
                ackedWhenWarm = acked;
                spanStart = now;
                job.publish("warm", "");
            } else if (ackedWhenWarm >= 0 && seconds >= job.measuredSecs()) {
                measured = true;
                job.publish("result", Double.toString((acked - ackedWhenWarm) * 1e9 / (now - spanStart)));
            }
        }

        @Override
        public void fail(Object number) {
            if ((Long) number % oneIn != 0) {
                job.publish("failed", number + " failed");
            } else if ((Long) number == oneIn) {
                job.publish("checked", "");
            }
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(RECORD);
        }
    }

    static final class Forward extends BaseBasicBolt {
        @Override
        public void execute(Tuple record, BasicOutputCollector out) {
            out.emit(record.getValues());
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(RECORD);
        }
    }

    /** A rich bolt, which fails a tuple without the cost of an exception. */
    static final class Refuse extends BaseRichBolt {
        private final long oneIn;
        private transient OutputCollector out;

        Refuse(long oneIn) {
            this.oneIn = oneIn;
        }

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
            out = collector;
        }

        @Override
        public void execute(Tuple record) {
            if (record.getLong(1) % oneIn == 0) {
                out.fail(record);
            } else {
                out.ack(record);
            }
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    /** Storm's windows know no keys, so it divides each window by key itself. */
    static final class Measure extends BaseWindowedBolt {
        private transient OutputCollector out;

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
            out = collector;
        }

        /** Storm would anchor every key's result to the whole window, so one tuple carries them all. */
        @Override
        public void execute(TupleWindow window) {
            HashMap<Long, Long> sizes = new HashMap<>();
            window.get().forEach(record -> sizes.merge(record.getLong(0), 1L, Long::sum));
            out.emit(new Values(window.getEndTimestamp(), sizes));
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("end", "sizes"));
        }
    }

    static final class Check extends BaseBasicBolt {
        private final WordCount.Job job;
        private final long[] ends = new long[KEYS];

        Check(WordCount.Job job) {
            this.job = job;
        }

        @Override
        public void execute(Tuple window, BasicOutputCollector out) {
            long end = window.getLong(0);
            ((Map<?, ?>) window.getValue(1)).forEach((key, records) -> check(((Long) key).intValue(), end, (Long) records));
        }

        private void check(int key, long end, long records) {
            long previous = ends[key];
            ends[key] = end;
            if (end != previous + WINDOW_MILLIS || records != WINDOW_MILLIS / KEYS) {
                job.publish("failed", "key " + key + " has " + records + " records up to " + end + ", after " + previous);
            } else if (key == 0 && previous == 0) {
                job.publish("checked", "");
            }
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }
}

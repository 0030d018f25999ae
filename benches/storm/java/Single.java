import java.util.List;
import org.apache.storm.Config;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** One tuple for each line and each word, with Storm's own batching of its queues. */
final class Single {
    private Single() {}

    static void wire(TopologyBuilder builder, Config conf, WordCount.Job job) {
        // About as many words either way.
        conf.setMaxSpoutPending(job.forwarders() == null ? 1_000 : 25_000);
        batchQueues(conf);
        builder.setSpout("lines", new Lines(job));
        String last = WordCount.addMiddle(job,
            id -> builder.setBolt(id, id.equals("split") ? new Split() : new Forward(), WordCount.TASKS));
        Fields key = new Fields(last.equals("split") ? "word" : "lines");
        builder.setBolt("count", new Count(job), WordCount.TASKS).fieldsGrouping(last, key);
    }

    static void batchQueues(Config conf) {
        // On two workers, batches for local tasks gain nothing, and stall Storm 2.8.3 within seconds.
        boolean oneWorker = conf.get(Config.TOPOLOGY_WORKERS).equals(1);
        conf.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, oneWorker ? 500 : 1);
        conf.put(Config.TOPOLOGY_TRANSFER_BATCH_SIZE, 500);
        conf.put(Config.TOPOLOGY_TRANSFER_BUFFER_SIZE, 32_768);
        // Room for every pending word: a batch that meets a full queue can be left unflushed.
        conf.put(Config.TOPOLOGY_EXECUTOR_RECEIVE_BUFFER_SIZE, 131_072);
    }

    static final class Lines extends Book {
        Lines(WordCount.Job job) {
            super(job, 1);
        }

        @Override
        Object valueOf(List<String> one) {
            return one.get(0);
        }
    }

    static final class Split extends BaseBasicBolt {
        @Override
        public void execute(Tuple line, BasicOutputCollector out) {
            WordCount.forEachWord(line.getString(0), word -> out.emit(new Values(word)));
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("word"));
        }
    }

    static final class Forward extends BaseBasicBolt {
        @Override
        public void execute(Tuple line, BasicOutputCollector out) {
            out.emit(line.getValues());
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("lines"));
        }
    }

    static final class Count extends WordCount.Counter {
        Count(WordCount.Job job) {
            super(job);
        }

        @Override
        void countWordsOf(Tuple word) {
            count(word.getString(0));
        }
    }
}

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/** Emits one pass of the book in each second. After the warm-up, a message id holds its time. */
final class Paced extends BaseRichSpout {
    private final WordCount.Job job;
    private final StringBuilder delays = new StringBuilder();
    private transient SpoutOutputCollector out;
    private transient List<String> lines;
    private long start;
    private long emitted;
    private long acked;

    private Paced(WordCount.Job job) {
        this.job = job;
    }

    /** With Storm's defaults, which batch nothing and favour latency. */
    static void wire(TopologyBuilder builder, WordCount.Job job) {
        builder.setSpout("lines", new Paced(job));
        builder.setBolt("split", new Single.Split(), WordCount.TASKS).shuffleGrouping("lines");
        builder.setBolt("count", new Single.Count(job), WordCount.TASKS).fieldsGrouping("split", new Fields("word"));
    }

    private long passes() {
        return job.warmSecs() + job.measuredSecs();
    }

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
        out = collector;
        try {
            lines = Files.readAllLines(Path.of(job.folder(), "book"));
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
        start = System.nanoTime();
    }

    @Override
    public void nextTuple() {
        long due = (System.nanoTime() - start) * lines.size() / 1_000_000_000;
        if (emitted > due || emitted == passes() * lines.size()) {
            return;
        }
        long firstMeasured = job.warmSecs() * lines.size();
        if (emitted == firstMeasured) {
            job.publish("warm", "");
        }
        Optional<Long> sent = emitted < firstMeasured ? Optional.empty() : Optional.of(System.nanoTime());
        out.emit(new Values(lines.get((int) (emitted++ % lines.size()))), sent);
    }

    @Override
    public void ack(Object id) {
        ((Optional<?>) id).ifPresent(sent -> delays.append(System.nanoTime() - (Long) sent).append('\n'));
        if (++acked == passes() * lines.size()) {
            job.publish("result", delays.toString());
            job.publish("passes", Long.toString(passes()));
        }
    }

    @Override
    public void fail(Object id) {
        job.publish("failed", "");
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("lines"));
    }
}

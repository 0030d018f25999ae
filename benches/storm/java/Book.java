import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/** Emits the book over and over, and keeps the time. A tuple's message id is its number of words. */
abstract class Book extends BaseRichSpout {
    private final WordCount.Job job;
    private final int linesPerTuple;
    private transient SpoutOutputCollector out;
    private transient List<String> lines;
    /** How many words precede each line. */
    private transient int[] wordsBefore;
    private int next;
    private long emitted;
    private long acked;
    private long ackedWhenWarm = -1;
    private long spanStart;
    private boolean measured;

    Book(WordCount.Job job, int linesPerTuple) {
        this.job = job;
        this.linesPerTuple = linesPerTuple;
    }

    abstract Object valueOf(List<String> some);

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
        out = collector;
        try {
            lines = Files.readAllLines(Path.of(job.folder(), "book"));
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
        wordsBefore = new int[lines.size() + 1];
        for (int i = 0; i < lines.size(); i++) {
            int after = i + 1;
            wordsBefore[after] = wordsBefore[i];
            WordCount.forEachWord(lines.get(i), word -> wordsBefore[after]++);
        }
        spanStart = System.nanoTime();
    }

    @Override
    public void nextTuple() {
        if (measured && next == 0) {
            return;
        }
        int end = Math.min(next + linesPerTuple, lines.size());
        int words = wordsBefore[end] - wordsBefore[next];
        emitted += words;
        out.emit(new Values(valueOf(lines.subList(next, end))), words);
        next = end % lines.size();
    }

    @Override
    public void ack(Object words) {
        acked += (Integer) words;
        long now = System.nanoTime();
        long seconds = TimeUnit.NANOSECONDS.toSeconds(now - spanStart);
        if (ackedWhenWarm < 0) {
            if (seconds >= job.warmSecs()) {
                ackedWhenWarm = acked;
                spanStart = now;
                job.publish("warm", "");
            }
        } else if (!measured && seconds >= job.measuredSecs()) {
            measured = true;
            job.publish("result", Double.toString((acked - ackedWhenWarm) * 1e9 / (now - spanStart)));
        }
        if (measured && next == 0 && acked == emitted) {
            job.publish("passes", Long.toString(acked / wordsBefore[lines.size()]));
        }
    }

    @Override
    public void fail(Object words) {
        job.publish("failed", "");
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("lines"));
    }
}

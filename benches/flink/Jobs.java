import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.configuration.RestOptions;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * Usage: Jobs FOLDER THREADS. Runs the job that each line of its input names, and answers with its
 * nanoseconds and its checksum. The time runs from the opening of the sources to the close of the last task.
 */
public final class Jobs {
    private static final AtomicLong START = new AtomicLong();
    private static final AtomicLong END = new AtomicLong();
    private static final AtomicLong CHECKSUM = new AtomicLong();

    private Jobs() {}

    public static void main(String[] args) throws Exception {
        Path folder = Path.of(args[0]);
        int threads = Integer.parseInt(args[1]);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String job = in.readLine(); job != null; job = in.readLine()) {
            Configuration config = new Configuration();
            config.set(RestOptions.BIND_ADDRESS, "127.0.0.1");
            config.set(JobManagerOptions.BIND_HOST, "127.0.0.1");
            config.set(TaskManagerOptions.BIND_HOST, "127.0.0.1");
            config.set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, folder.resolve("checkpoints").toUri().toString());
            StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(threads, config);
            env.getConfig().enableObjectReuse();
            if (job.equals("count")) {
                WordCount.declare(env, folder);
            } else {
                env.enableCheckpointing(1_000);
                Nexmark.declare(env, folder, job).map(new Checksum()).sinkTo(new DiscardingSink<>());
            }
            START.set(Long.MAX_VALUE);
            END.set(Long.MIN_VALUE);
            CHECKSUM.set(0);
            env.execute(job);
            System.out.println(END.get() - START.get() + " " + Long.toUnsignedString(CHECKSUM.get()));
        }
    }

    /** The numbers below {@code count}, of which each task has every n-th. */
    static DataStream<Long> indices(StreamExecutionEnvironment env, long count) {
        return env.fromSequence(0, count - 1).map(new Interleave(count, env.getParallelism()));
    }

    /** The same as `digest` in Rust. */
    static long digest(long a, long b, long c) {
        long mixed = ((a * 1_000_003 + b) * 1_000_003 + c) * 0x9e3779b97f4a7c15L;
        return mixed ^ mixed >>> 29;
    }

    static long digest(String text) {
        return Integer.toUnsignedLong(text.hashCode());
    }

    static void finish(long checksum) {
        CHECKSUM.addAndGet(checksum);
        END.accumulateAndGet(System.nanoTime(), Math::max);
    }

    /** Flink gives each task one stretch of a sequence, which would put them far apart in event time. */
    private static final class Interleave extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1;
        private final long share;
        private final int tasks;

        Interleave(long count, int tasks) {
            if (count % tasks != 0) {
                throw new IllegalArgumentException(count + " records cannot be shared by " + tasks + " tasks");
            }
            this.share = count / tasks;
            this.tasks = tasks;
        }

        @Override
        public void open(OpenContext context) {
            START.accumulateAndGet(System.nanoTime(), Math::min);
        }

        @Override
        public Long map(Long index) {
            return index % share * tasks + index / share;
        }
    }

    private static final class Checksum extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1;
        private long sum;

        @Override
        public Long map(Long digest) {
            sum += digest;
            return digest;
        }

        @Override
        public void close() {
            finish(sum);
        }
    }
}

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.StringTokenizer;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/** 200 copies of the book. A counter has a plain map, which is quicker than keyed state. */
final class WordCount {
    private static final int COPIES = 200;
    private static String[] lines;

    private WordCount() {}

    static void declare(StreamExecutionEnvironment env, Path folder) throws IOException {
        lines = Files.readAllLines(folder.resolve("input")).toArray(new String[0]);
        Jobs.indices(env, (long) lines.length * COPIES)
            .flatMap(WordCount::split, Types.STRING)
            .keyBy(word -> word, Types.STRING)
            .flatMap(new Count())
            .sinkTo(new DiscardingSink<>());
    }

    private static void split(Long index, Collector<String> out) {
        StringTokenizer words = new StringTokenizer(lines[(int) (index % lines.length)]);
        while (words.hasMoreTokens()) {
            out.collect(words.nextToken());
        }
    }

    private static final class Count extends RichFlatMapFunction<String, Long> {
        private static final long serialVersionUID = 1;
        private transient Map<String, long[]> counts;

        @Override
        public void open(OpenContext context) {
            counts = new HashMap<>();
        }

        @Override
        public void flatMap(String word, Collector<Long> out) {
            counts.computeIfAbsent(word, key -> new long[1])[0]++;
        }

        @Override
        public void close() {
            Jobs.finish(counts.entrySet().stream()
                .mapToLong(it -> Jobs.digest(Jobs.digest(it.getKey()), it.getValue()[0], 0))
                .sum());
        }
    }
}

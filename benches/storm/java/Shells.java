import java.util.Arrays;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.IRichSpout;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;

/** Every component is one multilang command, with its id as a further argument. */
final class Shells {
    private Shells() {}

    static void wire(TopologyBuilder builder, Config conf, WordCount.Job job, String[] command) {
        conf.setMaxSpoutPending(1_000);
        builder.setSpout("lines", new Spout(as(command, "lines")));
        String last = WordCount.addMiddle(job, id -> builder.setBolt(id, new Bolt(as(command, id)), WordCount.TASKS));
        builder.setBolt("count", new Bolt(as(command, "count")), WordCount.TASKS)
            .fieldsGrouping(last, new Fields("text"))
            .addConfiguration(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1);
    }

    private static String[] as(String[] command, String id) {
        String[] words = Arrays.copyOf(command, command.length + 1);
        words[command.length] = id;
        return words;
    }

    static final class Spout extends ShellSpout implements IRichSpout {
        Spout(String[] command) {
            super(command);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("text"));
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return null;
        }
    }

    static final class Bolt extends ShellBolt implements IRichBolt {
        Bolt(String[] command) {
            super(command);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("text"));
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return null;
        }
    }
}

import org.apache.storm.drpc.DRPCSpout;
import org.apache.storm.drpc.ReturnResults;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** The function of drpc.rs, wired by hand, which has fewer hops than Storm's builder gives. */
final class Exclaim extends BaseBasicBolt {
    static void wire(TopologyBuilder builder) {
        builder.setSpout("requests", new DRPCSpout("exclaim"));
        builder.setBolt("exclaim", new Exclaim()).shuffleGrouping("requests");
        builder.setBolt("replies", new ReturnResults()).shuffleGrouping("exclaim");
    }

    @Override
    public void execute(Tuple request, BasicOutputCollector out) {
        out.emit(new Values(request.getString(0) + "!", request.getValue(1)));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("result", "return-info"));
    }
}

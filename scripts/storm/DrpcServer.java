import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.storm.daemon.drpc.DRPC;
import org.apache.storm.daemon.drpc.DRPCThrift;
import org.apache.storm.generated.DistributedRPC;
import org.apache.storm.generated.DistributedRPCInvocations;
import org.apache.storm.metric.StormMetricsRegistry;
import org.apache.storm.security.auth.ThriftConnectionType;
import org.apache.storm.security.auth.ThriftServer;
import org.apache.storm.utils.Utils;

/** Storm's DRPC server without its HTTP port, whose classes are in the web application's jar. */
public final class DrpcServer {
    private DrpcServer() {}

    /** Takes the file to write its process id to. */
    public static void main(String[] args) throws Exception {
        Files.writeString(Path.of(args[0]), Long.toString(ProcessHandle.current().pid()));
        Map<String, Object> conf = Utils.readStormConfig();
        DRPCThrift service = new DRPCThrift(new DRPC(new StormMetricsRegistry(), conf));
        ThriftServer callers = new ThriftServer(conf, new DistributedRPC.Processor<>(service), ThriftConnectionType.DRPC);
        new Thread(callers::serve).start();
        new ThriftServer(conf, new DistributedRPCInvocations.Processor<>(service), ThriftConnectionType.DRPC_INVOCATIONS).serve();
    }
}

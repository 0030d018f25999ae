import java.io.IOException;
import java.lang.reflect.Field;
import javax.net.ssl.SSLPeerUnverifiedException;
import javax.net.ssl.SSLSocket;
import org.apache.storm.security.auth.tls.TlsTransportPlugin;
import org.apache.storm.thrift.TException;
import org.apache.storm.thrift.TProcessor;
import org.apache.storm.thrift.TProcessorFactory;
import org.apache.storm.thrift.server.TServer;
import org.apache.storm.thrift.transport.TSocket;
import org.apache.storm.thrift.transport.TTransportException;

/**
 * Storm's TLS server, demanding a client certificate as it does from 2.8.7. Before that release
 * it asks for the certificate through a method that throws on Java 17, so it serves no client.
 */
public final class RepairedTlsPlugin extends TlsTransportPlugin {
    @Override
    public TServer getServer(TProcessor nimbus) throws IOException, TTransportException {
        TProcessor checked = (in, out) -> {
            try {
                ((SSLSocket) ((TSocket) in.getTransport()).getSocket()).getSession().getPeerCertificates();
            } catch (SSLPeerUnverifiedException e) {
                throw new TException(e);
            }
            nimbus.process(in, out);
        };
        TServer server = super.getServer(nimbus);
        try {
            Field factory = TServer.class.getDeclaredField("processorFactory_");
            factory.setAccessible(true);
            factory.set(server, new TProcessorFactory(checked));
        } catch (ReflectiveOperationException e) {
            throw new IOException(e);
        }
        return server;
    }
}

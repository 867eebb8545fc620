import java.net.InetSocketAddress;
import java.util.HashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Iceberg's own REST catalog. It takes a port, and then the properties of a JDBC catalog. */
final class RestServer {
  private RestServer() {}

  public static void main(String[] arguments) throws Exception {
    var properties = new HashMap<String, String>();
    for (int at = 1; at < arguments.length; at += 2) {
      properties.put(arguments[at], arguments[at + 1]);
    }
    var catalog = new JdbcCatalog();
    catalog.setConf(new Configuration());
    catalog.initialize("default", properties);

    var servlet = new RESTCatalogServlet(new RESTCatalogAdapter(catalog));
    var context = new ServletContextHandler();
    context.addServlet(new ServletHolder(servlet), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(context);
    server.start();
    server.join();
  }
}

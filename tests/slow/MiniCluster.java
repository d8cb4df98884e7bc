import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** Starts HDFS and YARN on the loopback, and writes conf/ for their clients into the working folder. */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        // Hadoop's own threads would keep a failed start running.
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Configuration conf = new YarnConfiguration();
        conf.set("yarn.resourcemanager.bind-host", "127.0.0.1");
        conf.set("yarn.nodemanager.bind-host", "127.0.0.1");
        conf.set("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100");
        conf.set("yarn.nodemanager.delete.debug-delay-sec", "0");
        conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "8192");
        conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
        conf.set("yarn.scheduler.capacity.root.queues", "default");
        conf.set("yarn.scheduler.capacity.root.default.capacity", "100");

        MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf, new File("hdfs").getAbsoluteFile()).build();
        hdfs.waitActive();
        conf.set("fs.defaultFS", hdfs.getURI().toString());

        // HDFS has put a class of its own tests there, which Spark does not have.
        conf.unset("net.topology.node.switch.mapping.impl");

        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
        yarn.init(conf);
        yarn.start();
        yarn.waitForNodeManagersToConnect(60_000);

        new File("conf").mkdir();
        for (String name : new String[] {"core-site.xml", "yarn-site.xml"}) {
            try (OutputStream file = new FileOutputStream("conf/" + name)) {
                yarn.getConfig().writeXml(file);
            }
        }
        System.out.println("The cluster is up");
        Thread.sleep(Long.MAX_VALUE);
    }
}

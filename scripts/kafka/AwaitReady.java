import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;

/**
 * Returns once the cluster at BOOTSTRAP has COUNT brokers and all its group and transaction
 * coordinators answer. Kafka creates their topics on first use, which would otherwise stall the
 * first test or benchmark. The caller sets the deadline.
 */
public class AwaitReady {
    // Consecutive hash codes: one id for each of the two partitions of a coordinator topic.
    static final List<String> IDS = List.of("ready-0", "ready-1");

    public static void main(String[] args) throws Exception {
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", args[0]))) {
            while (!ready(admin, Integer.parseInt(args[1]))) {
                Thread.sleep(100);
            }
        }
    }

    static boolean ready(Admin admin, int brokers) throws InterruptedException {
        try {
            if (admin.describeCluster().nodes().get().size() < brokers) {
                return false;
            }
            for (var id : IDS) {
                admin.listConsumerGroupOffsets(id).partitionsToOffsetAndMetadata().get();
            }
            admin.fenceProducers(IDS).all().get();
            return true;
        } catch (ExecutionException e) {
            System.err.println("not ready: " + e.getCause());
            return false;
        }
    }
}

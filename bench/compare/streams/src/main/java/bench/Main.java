package bench;

import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * Runs cases as one Kafka Streams application until SIGTERM. The arguments are the brokers, a folder
 * for state, and the names of the cases. A case writes to the topic streams.NAME.
 */
public final class Main {
  private Main() {}

  public static void main(String[] args) {
    StreamsBuilder builder = new StreamsBuilder();
    Tables tables = new Tables(builder);
    for (int i = 2; i < args.length; i++) {
      tables.results(args[i]).to("streams." + args[i]);
    }

    Properties p = new Properties();
    p.put("application.id", "streams");
    p.put("bootstrap.servers", args[0]);
    p.put("state.dir", args[1]);
    p.put("default.key.serde", Serdes.StringSerde.class);
    p.put("default.value.serde", Serdes.StringSerde.class);
    p.put("dsl.store.suppliers.class",
        "org.apache.kafka.streams.state.BuiltInDslStoreSuppliers$InMemoryDslStoreSuppliers");
    // Without a cache, every change passes through every operator.
    p.put("statestore.cache.max.bytes", "0");
    // The harness takes the committed offsets as the sign that all is done.
    p.put("commit.interval.ms", "100");

    KafkaStreams streams = new KafkaStreams(builder.build(), p);
    streams.setStateListener((now, before) -> {
      if (now == KafkaStreams.State.ERROR) {
        Runtime.getRuntime().halt(1);
      }
    });
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(Duration.ofSeconds(10))));
    streams.start();
  }
}

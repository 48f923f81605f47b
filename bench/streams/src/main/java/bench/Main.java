package bench;

import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * Runs one workload on Kafka Streams until SIGTERM. Each argument is name=value: workload, input,
 * output, or any Kafka Streams setting. Of two with the same name, the later wins.
 */
public final class Main {
  private Main() {}

  public static void main(String[] args) {
    Properties settings = tuned();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      if (pair.length != 2) {
        throw new IllegalArgumentException("argument \"" + arg + "\" is not name=value");
      }
      settings.put(pair[0], pair[1]);
    }
    String workload = take(settings, "workload");
    String input = take(settings, "input");
    String output = take(settings, "output");

    StreamsBuilder builder = new StreamsBuilder();
    switch (workload) {
      case "etl" -> Etl.build(builder, input, output);
      case "window" -> Window.build(builder, input, output);
      default -> throw new IllegalArgumentException("unknown workload \"" + workload + "\"");
    }

    KafkaStreams streams = new KafkaStreams(builder.build(), settings);
    streams.setStateListener((now, before) -> {
      if (now == KafkaStreams.State.ERROR) {
        Runtime.getRuntime().halt(1);
      }
    });
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(Duration.ofSeconds(10))));
    streams.start();
  }

  /** The fastest settings found that are exactly-once and show results every second. */
  private static Properties tuned() {
    Properties p = new Properties();
    p.put("processing.guarantee", "exactly_once_v2");
    p.put("num.stream.threads", "2");
    p.put("commit.interval.ms", "1000");
    p.put("statestore.cache.max.bytes", String.valueOf(256 << 20));
    p.put("dsl.store.suppliers.class",
        "org.apache.kafka.streams.state.BuiltInDslStoreSuppliers$InMemoryDslStoreSuppliers");
    // Room for a whole poll, so that partitions are not paused and resumed after each.
    p.put("buffered.records.per.partition", "20000");
    p.put("consumer.max.poll.records", "10000");
    p.put("producer.batch.size", String.valueOf(512 << 10));
    p.put("producer.linger.ms", "100");
    p.put("producer.buffer.memory", String.valueOf(128 << 20));
    // On loopback, snappy costs the stream threads more than it saves.
    p.put("producer.compression.type", "none");
    p.put("producer.transaction.timeout.ms", "60000");
    // The kernel sizes the socket buffers; Kafka's defaults are far smaller than a batch.
    p.put("receive.buffer.bytes", "-1");
    p.put("send.buffer.bytes", "-1");
    return p;
  }

  private static String take(Properties settings, String name) {
    Object value = settings.remove(name);
    if (value == null) {
      throw new IllegalArgumentException("missing argument " + name + "=...");
    }
    return (String) value;
  }
}

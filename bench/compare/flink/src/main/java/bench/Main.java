package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.flink.api.common.eventtime.BoundedOutOfOrdernessWatermarks;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Runs cases as one Flink job, to the end of its input. The arguments are the brokers, a folder for
 * temporary files, and the names of the cases. A case writes to the topic flink.NAME.
 */
public final class Main {
  private static final Duration DISORDER = Duration.ofSeconds(3);

  private Main() {}

  public static void main(String[] args) throws Exception {
    String brokers = args[0];
    System.setProperty("java.io.tmpdir", args[1]);
    StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(2, local(args[1]));
    DataStream<Event> left = read(env, brokers, "left", DISORDER);

    // Each gives lines of the form key=value.
    Map<String, Supplier<DataStream<String>>> cases = new HashMap<>();
    Windows.add(cases, left, read(env, brokers, "ordered", DISORDER), read(env, brokers, "single", Duration.ZERO));
    Joins.add(cases, left, read(env, brokers, "right", DISORDER));

    DataStream<String> all = null;
    for (int i = 2; i < args.length; i++) {
      String name = args[i];
      if (!cases.containsKey(name)) {
        throw new IllegalArgumentException("unknown case \"" + name + "\"");
      }
      DataStream<String> lines = cases.get(name).get().map(line -> "flink." + name + "=" + line, Types.STRING);
      all = all == null ? lines : all.union(lines);
    }
    KafkaRecordSerializationSchema<String> record = (line, context, time) -> {
      String[] parts = line.split("=");
      // A count window's result is dated at the end of time, which the broker refuses.
      Long stamp = time == null || time == Long.MAX_VALUE ? null : time;
      return new ProducerRecord<>(parts[0], null, stamp, parts[1].getBytes(UTF_8), parts[2].getBytes(UTF_8));
    };
    all.sinkTo(KafkaSink.<String>builder()
        .setBootstrapServers(brokers)
        .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE) // the job never restarts, so nothing repeats
        .setProperty("enable.idempotence", "true")
        .setRecordSerializer(record)
        .build());
    env.execute("compare");
  }

  private static Configuration local(String dir) {
    Configuration c = new Configuration();
    for (String address : new String[] {
        "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
        "taskmanager.host", "taskmanager.bind-host"}) {
      c.setString(address, "127.0.0.1");
    }
    c.setString("rest.bind-port", "0");
    c.setString("io.tmp.dirs", dir);
    c.setString("restart-strategy.type", "none");
    c.setString("taskmanager.memory.network.min", "256m");
    c.setString("taskmanager.memory.network.max", "256m");
    c.setString("pekko.ask.timeout", "2 min");
    return c;
  }

  /** Reads a topic up to its present end. Event times are the Kafka timestamps. */
  private static DataStream<Event> read(StreamExecutionEnvironment env, String brokers, String topic, Duration disorder) {
    KafkaSource<String> source = KafkaSource.<String>builder()
        .setBootstrapServers(brokers)
        .setTopics(topic)
        .setClientIdPrefix(topic)
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setBounded(OffsetsInitializer.latest())
        .setValueOnlyDeserializer(new SimpleStringSchema())
        .build();
    return env.fromSource(source, WatermarkStrategy.forGenerator(context -> new Eager(disorder)), topic)
        .map(Event::parse, Types.POJO(Event.class));
  }

  /** Emits a watermark after each record. By the clock, a short input would end before the first. */
  private static final class Eager extends BoundedOutOfOrdernessWatermarks<String> {
    Eager(Duration disorder) {
      super(disorder);
    }

    @Override
    public void onEvent(String event, long time, WatermarkOutput output) {
      super.onEvent(event, time, output);
      onPeriodicEmit(output);
    }
  }
}

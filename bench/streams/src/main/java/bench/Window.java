package bench;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;

/** Sums cents per shop and minute. Only the shop, the cents and the timestamp are repartitioned. */
public final class Window {
  public record Order(String shop, long cents, long at) {}

  public record Key(String key, String start, String end) {}

  /**
   * Stream time does not wait for slower partitions across a repartition, so on a backlog a short
   * grace drops most records. This one outlasts any backlog, and the job emits updates instead of
   * final results.
   */
  private static final Duration GRACE = Duration.ofDays(1);

  /** A long, big-endian, without its leading zero bytes. */
  private static final Serde<Long> COMPACT = Serdes.serdeFrom(
      (topic, n) -> {
        if (n == null) {
          return null;
        }
        byte[] bytes = new byte[Long.BYTES - Long.numberOfLeadingZeros(n) / 8];
        long rest = n;
        for (int i = bytes.length - 1; i >= 0; i--, rest >>>= 8) {
          bytes[i] = (byte) rest;
        }
        return bytes;
      },
      (topic, bytes) -> {
        if (bytes == null) {
          return null;
        }
        long n = 0;
        for (byte b : bytes) {
          n = n << 8 | b & 0xff;
        }
        return n;
      });

  private Window() {}

  static void build(StreamsBuilder builder, String input, String output) {
    builder.stream(input, Consumed.with(Serdes.ByteArray(), Json.serde(Order.class))
            .withTimestampExtractor((record, partitionTime) -> ((Order) record.value()).at()))
        .map((key, o) -> KeyValue.pair(o.shop(), o.cents()))
        .groupByKey(Grouped.with("by-shop", Serdes.String(), COMPACT))
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), GRACE))
        .reduce(Long::sum, Materialized.with(Serdes.String(), COMPACT))
        .toStream((w, sum) -> new Key(w.key(), w.window().startTime().toString(), w.window().endTime().toString()))
        .to(output, Produced.with(Json.serde(Key.class), Json.serde(Long.class)));
  }
}

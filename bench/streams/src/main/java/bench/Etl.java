package bench;

import com.fasterxml.jackson.annotation.JsonProperty;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** Keeps billable orders and maps each to a sale under the same key. */
public final class Etl {
  public record Order(String id, String shop, String status, String country, long quantity, long cents, long at) {}

  public record Sale(String order, String shop, String country, @JsonProperty("unit_cents") long unitCents, long at) {}

  private Etl() {}

  static void build(StreamsBuilder builder, String input, String output) {
    builder.stream(input, Consumed.with(Serdes.ByteArray(), Json.serde(Order.class)))
        .filter((key, o) -> !o.status().equals("cancelled") && o.quantity() > 0)
        .mapValues(o -> new Sale(o.id(), o.shop(), o.country(), o.cents() / o.quantity(), o.at()))
        .to(output, Produced.with(Serdes.ByteArray(), Json.serde(Sale.class)));
  }
}

package bench;

import java.time.Duration;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KGroupedTable;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;

/** The cases of tables. Their twins are in tables.go. A row is a reference and an amount. */
final class Tables {
  private final KTable<String, String> orders;
  private final KTable<String, String> customers;
  private final KTable<String, String> profiles;
  private final KTable<String, String> prices;
  private final KStream<String, String> probes;

  Tables(StreamsBuilder builder) {
    orders = builder.table("orders");
    customers = builder.table("customers");
    profiles = builder.table("profiles");
    // The history covers the whole input, since the table is loaded before the first probe.
    prices = builder.table("prices", Materialized.as(Stores.persistentVersionedKeyValueStore("prices", Duration.ofDays(365))));
    probes = builder.stream("probes");
  }

  KStream<String, String> results(String name) {
    return switch (name) {
      case "lookup" -> probes.leftJoin(customers, Tables::pair);
      case "lookup-as-of" -> probes.leftJoin(prices, Tables::pair);
      default -> table(name).toStream();
    };
  }

  private KTable<String, String> table(String name) {
    return switch (name) {
      case "table" -> orders;
      case "table-filter" -> orders.filter((key, row) -> amount(row) > 4);
      case "table-map" -> orders.mapValues((key, row) -> key + " " + 2 * amount(row));
      case "group-count" -> byReference().count().mapValues(n -> n.toString());
      case "group-aggregate" -> byReference().aggregate(
          () -> "0 0", (key, row, sums) -> add(sums, row, 1), (key, row, sums) -> add(sums, row, -1));
      case "table-join" -> customers.join(profiles, Tables::pair);
      case "table-left-join" -> customers.leftJoin(profiles, Tables::pair);
      case "table-full-join" -> customers.outerJoin(profiles, Tables::pair);
      case "foreign-key-join" -> orders.join(customers, row -> foreignKey(row), Tables::pair);
      case "foreign-key-left-join" -> orders.leftJoin(customers, row -> foreignKey(row), Tables::pair);
      default -> throw new IllegalArgumentException("unknown case \"" + name + "\"");
    };
  }

  private KGroupedTable<String, String> byReference() {
    return orders.groupBy((key, row) -> KeyValue.pair(row.split(" ")[0], row));
  }

  /** Adds a row to, or takes it from, a count and a total. */
  private static String add(String sums, String row, int sign) {
    return (Long.parseLong(sums.split(" ")[0]) + sign) + " " + (amount(sums) + sign * amount(row));
  }

  private static String foreignKey(String row) {
    return row.startsWith("none ") ? null : row.split(" ")[0];
  }

  private static long amount(String row) {
    return Long.parseLong(row.split(" ")[1]);
  }

  private static String pair(String left, String right) {
    return left + ", " + right;
  }
}

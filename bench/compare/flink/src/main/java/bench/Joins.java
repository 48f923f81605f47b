package bench;

import static java.time.Duration.ofSeconds;

import java.util.Map;
import java.util.function.Supplier;
import org.apache.flink.api.common.functions.CoGroupFunction;
import org.apache.flink.api.common.functions.JoinFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.util.Collector;

/** The cases that join two streams. Their twins are in joins.go. */
final class Joins {
  private final DataStream<Event> left;
  private final DataStream<Event> right;
  private StreamTableEnvironment sql;

  private Joins(DataStream<Event> left, DataStream<Event> right) {
    this.left = left;
    this.right = right;
  }

  static void add(Map<String, Supplier<DataStream<String>>> cases, DataStream<Event> left, DataStream<Event> right) {
    Joins joins = new Joins(left, right);
    Map.of("tumbling", Windows.TUMBLING, "sliding", Windows.UNEVEN, "session", Windows.SESSIONS).forEach((name, windows) -> {
      cases.put("join-" + name, () -> joins.inner(windows));
      cases.put("left-join-" + name, () -> joins.outer(windows, false));
      cases.put("full-join-" + name, () -> joins.outer(windows, true));
    });
    Map.of("around", new int[] {-1, 2}, "before", new int[] {-3, -1}, "after", new int[] {1, 3}).forEach((name, bounds) -> {
      cases.put("join-" + name, () -> joins.interval(bounds[0], bounds[1]));
      cases.put("left-join-" + name, () -> joins.interval("LEFT", bounds[0], bounds[1]));
      cases.put("full-join-" + name, () -> joins.interval("FULL", bounds[0], bounds[1]));
    });
  }

  private DataStream<String> inner(WindowAssigner<Object, TimeWindow> windows) {
    return left.join(right).where(e -> e.key, Types.STRING).equalTo(e -> e.key, Types.STRING).window(windows)
        .apply((JoinFunction<Event, Event, String>) (l, r) -> pair(l.id, r.id), Types.STRING);
  }

  private DataStream<String> outer(WindowAssigner<Object, TimeWindow> windows, boolean full) {
    CoGroupFunction<Event, Event, String> pairs = (lefts, rights, out) -> {
      for (Event l : lefts) {
        rights.forEach(r -> out.collect(pair(l.id, r.id)));
        if (!rights.iterator().hasNext()) {
          out.collect(pair(l.id, null));
        }
      }
      if (full && !lefts.iterator().hasNext()) {
        rights.forEach(r -> out.collect(pair(null, r.id)));
      }
    };
    return left.coGroup(right).where(e -> e.key, Types.STRING).equalTo(e -> e.key, Types.STRING).window(windows)
        .apply(pairs, Types.STRING);
  }

  private DataStream<String> interval(int lower, int upper) {
    return Windows.byKey(left).intervalJoin(Windows.byKey(right)).between(ofSeconds(lower), ofSeconds(upper))
        .process(new Pair());
  }

  /** DataStream has no outer interval join, so this one is in SQL. */
  private DataStream<String> interval(String kind, int lower, int upper) {
    if (sql == null) {
      sql = StreamTableEnvironment.create(left.getExecutionEnvironment());
      Schema timed = Schema.newBuilder()
          .columnByMetadata("rowtime", "TIMESTAMP_LTZ(3)").watermark("rowtime", "SOURCE_WATERMARK()").build();
      sql.createTemporaryView("l", left, timed);
      sql.createTemporaryView("r", right, timed);
    }
    String query = "SELECT l.id, r.id FROM l " + kind + " JOIN r ON l.`key` = r.`key`"
        + " AND r.rowtime BETWEEN " + shifted(lower) + " AND " + shifted(upper);
    // toDataStream refuses a plan that retracts, so this is an interval join and not a regular one.
    return sql.toDataStream(sql.sqlQuery(query)).map(row -> pair(row.getField(0), row.getField(1)), Types.STRING);
  }

  private static String shifted(int seconds) {
    return "l.rowtime " + (seconds < 0 ? "-" : "+") + " INTERVAL '" + Math.abs(seconds) + "' SECOND";
  }

  private static String pair(Object left, Object right) {
    return left + "=" + right;
  }

  private static final class Pair extends ProcessJoinFunction<Event, Event, String> {
    @Override
    public void processElement(Event l, Event r, Context context, Collector<String> out) {
      out.collect(pair(l.id, r.id));
    }
  }
}

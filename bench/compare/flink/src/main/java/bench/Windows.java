package bench;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.functions.windowing.AllWindowFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.GlobalWindow;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The cases of windows and aggregates. Their twins are in windows.go. */
final class Windows {
  static final WindowAssigner<Object, TimeWindow> TUMBLING = TumblingEventTimeWindows.of(ofSeconds(5));
  static final WindowAssigner<Object, TimeWindow> SLIDING = SlidingEventTimeWindows.of(ofSeconds(6), ofSeconds(2));
  static final WindowAssigner<Object, TimeWindow> UNEVEN = SlidingEventTimeWindows.of(ofSeconds(7), ofSeconds(3));
  static final WindowAssigner<Object, TimeWindow> SESSIONS = EventTimeSessionWindows.withGap(ofSeconds(1));

  private Windows() {}

  static void add(
      Map<String, Supplier<DataStream<String>>> cases, DataStream<Event> left, DataStream<Event> ordered, DataStream<Event> single) {
    KeyedStream<Event, String> keyed = byKey(left);
    cases.put("tumbling", () -> sums(keyed.window(TUMBLING)));
    cases.put("tumbling-offset", () -> sums(keyed.window(TumblingEventTimeWindows.of(ofSeconds(5), ofMillis(1300)))));
    cases.put("sliding", () -> sums(keyed.window(SLIDING)));
    cases.put("sliding-uneven", () -> sums(keyed.window(UNEVEN)));
    cases.put("sliding-offset",
        () -> sums(keyed.window(SlidingEventTimeWindows.of(ofSeconds(7), ofSeconds(3), ofMillis(-700)))));
    cases.put("session", () -> sums(keyed.window(SESSIONS)));
    cases.put("window-all", () -> left.windowAll(UNEVEN).reduce(Event::combine,
        (AllWindowFunction<Event, String, TimeWindow>) (w, sum, out) -> sum("all", w, sum, out), Types.STRING));
    cases.put("lateness-tumbling", () -> sums(byKey(single).window(TUMBLING).allowedLateness(ofSeconds(3))));
    cases.put("lateness-sliding", () -> sums(byKey(single).window(UNEVEN).allowedLateness(ofSeconds(3))));

    cases.put("apply-tumbling", () -> contents(keyed.window(TUMBLING)));
    cases.put("apply-sliding", () -> contents(keyed.window(UNEVEN)));
    cases.put("apply-session", () -> contents(keyed.window(SESSIONS)));

    KeyedStream<Event, String> inOrder = byKey(ordered);
    cases.put("count-tumbling", () -> amounts(inOrder.countWindow(5).sum("amount")));
    cases.put("count-sliding", () -> amounts(inOrder.countWindow(7, 3).sum("amount")));
    cases.put("count-apply", () -> inOrder.countWindow(7, 3).apply(
        (WindowFunction<Event, String, String, GlobalWindow>) (key, w, events, out) -> out.collect(key + "=" + ids(events)),
        Types.STRING));

    cases.put("window-min", () -> amounts(keyed.window(TUMBLING).min("amount")));
    cases.put("window-max", () -> amounts(keyed.window(TUMBLING).max("amount")));
    // The built-in min and max change their first argument. On the heap state backend, overlapping
    // windows share that object, and so report amounts from outside their bounds.
    cases.put("sliding-min", () -> amounts(keyed.window(UNEVEN).reduce((a, b) -> b.amount < a.amount ? b : a)));
    cases.put("sliding-max", () -> amounts(keyed.window(UNEVEN).reduce((a, b) -> b.amount > a.amount ? b : a)));
    cases.put("window-min-by", () -> events(inOrder.window(TUMBLING).minBy("amount")));
    cases.put("window-max-by", () -> events(inOrder.window(TUMBLING).maxBy("amount")));
    cases.put("window-reduce", () -> events(inOrder.window(TUMBLING).reduce(Event::combine)));

    cases.put("rolling-sum", () -> amounts(keyed.sum("amount")));
    cases.put("rolling-min", () -> amounts(keyed.min("amount")));
    cases.put("rolling-max", () -> amounts(keyed.max("amount")));
    cases.put("rolling-min-by", () -> events(inOrder.minBy("amount")));
    cases.put("rolling-max-by", () -> events(inOrder.maxBy("amount")));
    cases.put("rolling-reduce", () -> events(inOrder.reduce(Event::combine)));
  }

  static KeyedStream<Event, String> byKey(DataStream<Event> events) {
    return events.keyBy(e -> e.key, Types.STRING);
  }

  private static DataStream<String> amounts(DataStream<Event> results) {
    return results.map(e -> e.key + "=" + e.amount, Types.STRING);
  }

  private static DataStream<String> events(DataStream<Event> results) {
    return results.map(e -> e.key + "=" + e, Types.STRING);
  }

  private static DataStream<String> sums(WindowedStream<Event, String, TimeWindow> windows) {
    return windows.reduce(Event::combine, (WindowFunction<Event, String, String, TimeWindow>) Windows::sum, Types.STRING);
  }

  private static void sum(String key, TimeWindow w, Iterable<Event> reduced, Collector<String> out) {
    out.collect(name(key, w) + "=" + reduced.iterator().next().amount);
  }

  /** Lists each window's ids, sorted: across partitions, the order of arrival is not defined. */
  private static DataStream<String> contents(WindowedStream<Event, String, TimeWindow> windows) {
    return windows.apply((WindowFunction<Event, String, String, TimeWindow>) (key, w, events, out) ->
        out.collect(name(key, w) + "=" + ids(events).stream().sorted().toList()), Types.STRING);
  }

  private static List<Long> ids(Iterable<Event> events) {
    List<Long> ids = new ArrayList<>();
    events.forEach(e -> ids.add(e.id));
    return ids;
  }

  private static String name(String key, TimeWindow w) {
    return key + " " + w.getStart() + " " + w.getEnd();
  }
}

package bench;

/** An input record. Flink's aggregates by field name need a plain class with public fields. */
public final class Event {
  public long id;
  public String key;
  public long amount;

  static Event of(long id, String key, long amount) {
    Event e = new Event();
    e.id = id;
    e.key = key;
    e.amount = amount;
    return e;
  }

  static Event parse(String text) {
    String[] fields = text.split(" ");
    return of(Long.parseLong(fields[0]), fields[1], Long.parseLong(fields[2]));
  }

  /** Associative but not commutative, so it shows the order of its arguments. */
  static Event combine(Event a, Event b) {
    return of(b.id, a.key, a.amount + b.amount);
  }

  @Override
  public String toString() {
    return id + " " + key + " " + amount;
  }
}

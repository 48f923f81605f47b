package operators_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/kafka/codec"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func TestKeyHeadersAndTimeReachTheSinkThroughAShuffle(t *testing.T) {
	top := topology.New()
	op.To(op.Rebalance(op.From[[]byte](top, "in"), "spread"), "out")
	d := apptest.New(t, top, apptest.Partitions(1))
	headers := []topology.Header{{Key: "a", Value: []byte("1")}, {Key: "null"}, {Key: "a", Value: []byte{}}}
	records := []apptest.Record{
		{Key: nil, Value: []byte{}, Time: sec(1)},
		{Key: []byte{}, Value: nil, Time: sec(2), Headers: headers},
		{Key: []byte("k"), Value: []byte("null"), Time: sec(3)},
	}
	d.SendRecords("in", records...)
	equal(t, "records", d.Records("out"), records)
}

func TestMapRecordChangesOnlyItsOwnBranch(t *testing.T) {
	top := topology.New()
	in := op.From[map[string]int](top, "in")
	op.To(op.MapRecord(in, func(m *op.Meta, v map[string]int) (map[string]int, error) {
		m.SetKey([]byte("new"))
		m.SetHeader("a", []byte("2"))
		m.DeleteHeader("b")
		m.SetTime(sec(9))
		v["n"]++
		return v, nil
	}), "changed")
	op.To(in, "same")
	d := apptest.New(t, top, apptest.Partitions(1))
	r := apptest.Record{Key: []byte("k"), Value: []byte(`{"n":1}`), Time: sec(1), Headers: []topology.Header{{Key: "a", Value: []byte("1")}, {Key: "b"}}}
	d.SendRecords("in", r)
	equal(t, "changed", d.Records("changed"), []apptest.Record{{Key: []byte("new"), Value: []byte(`{"n":2}`), Time: sec(9), Headers: []topology.Header{{Key: "a", Value: []byte("2")}}}})
	equal(t, "same", d.Records("same"), []apptest.Record{r})
}

func TestTombstonesStayApartFromJSONNull(t *testing.T) {
	top := topology.New()
	in := op.From[op.Nullable[*int]](top, "in")
	op.To(in, "copy")
	op.To(op.Map(in, func(n op.Nullable[*int]) bool { return n.Valid }), "valid", op.TombstoneIf(func(valid bool) bool { return !valid }))
	d := apptest.New(t, top)
	for _, value := range [][]byte{nil, []byte("null"), []byte("7")} {
		d.SendRecords("in", apptest.Record{Key: []byte("k"), Value: value})
	}
	values := func(topic string) (values [][]byte) {
		for _, r := range d.Records(topic) {
			values = append(values, r.Value)
		}
		return values
	}
	equal(t, "copy", values("copy"), [][]byte{nil, []byte("null"), []byte("7")})
	equal(t, "valid", values("valid"), [][]byte{nil, []byte("true"), []byte("true")})
}

func TestATableFromATopicPassesOnItsDeletions(t *testing.T) {
	top := topology.New()
	op.To(op.FromTable[int, string](top, "names", "in"), "out")
	d := apptest.New(t, top)
	apptest.Put(d, "in", 1, "one")
	apptest.Put(d, "in", 2, "two")
	apptest.Delete(d, "in", 1)
	apptest.Send(d, "in", "no key")
	apptest.Put(d, "in", "three", "a key of another type")
	equal(t, "table", apptest.Table[int, string](d, "out"), map[int]string{2: "two"})
	equal(t, "dead letters", causes(d), []topology.Cause{topology.NoKey, topology.Undecodable})
}

func TestBadRecordsAreDeadLetteredAsTheyWereRead(t *testing.T) {
	top := topology.New()
	ratios := op.MapRecord(fromEvents(top, "in"), func(_ *op.Meta, e event) (float64, error) {
		if e.N < 0 {
			return 0, errors.New("negative")
		}
		return math.Log(float64(e.N)), nil
	})
	op.To(ratios, "out")
	d := apptest.New(t, top, apptest.Partitions(1), apptest.Clock(t0))
	inputs := []string{`{"N":`, `{"N":-1}`, `{"N":0}`, `{"N":1,"At":"2099-01-01T00:00:00Z"}`, `{"N":1}`}
	for _, value := range inputs {
		d.SendRecords("in", apptest.Record{Key: []byte("k"), Value: []byte(value)})
	}
	apptest.Want(d, "out", 0.0)
	equal(t, "causes", causes(d), []topology.Cause{topology.Undecodable, topology.Refused, topology.Unwritable, topology.Future})
	for i, letter := range d.DeadLetters() {
		equal(t, "dead letter", []any{string(letter.Key), string(letter.Value), letter.Topic, letter.Offset}, []any{"k", inputs[i], "in", int64(i)})
	}
}

func TestARejectedStreamTakesThePlaceOfDeadLetters(t *testing.T) {
	top := topology.New()
	in := op.From[int](top, "in")
	op.To(op.Map(in.Rejected(), func(r op.Rejected) string { return string(r.Cause) + ":" + string(r.Value) }), "bad")
	sink := op.To(op.Map(in, func(n int) string { return strings.Repeat("x", n) }), "out")
	op.To(op.Map(sink.Rejected(), func(r op.Rejected) string { return string(r.Cause) + ":" + string(r.Value) }), "bad")
	d := apptest.New(t, top)
	apptest.Send(d, "in", "one", "2", "2000000")
	apptest.Want(d, "out", "xx")
	apptest.Want(d, "bad", "undecodable:one", "unwritable:2000000")
	equal(t, "dead letters", causes(d), nil)
}

func TestADeadLetterIsCutToFitItsTopic(t *testing.T) {
	top := topology.New()
	op.To(op.From[int](top, "in"), "out")
	d := apptest.New(t, top)
	apptest.Send(d, "in", strings.Repeat("x", 9<<20))
	if letters := d.DeadLetters(); len(letters) != 1 || len(letters[0].Value) > 8<<20 || len(letters[0].Value) < 7<<20 {
		t.Errorf("got %d dead letters, want one of just under 8 MiB", len(letters))
	}
}

func TestATimestampThatABrokerWouldRefuseBecomesTheClocks(t *testing.T) {
	top := topology.New()
	op.To(op.MapRecord(op.From[time.Time](top, "in"), func(m *op.Meta, at time.Time) (time.Time, error) {
		m.SetTime(at)
		return at, nil
	}), "out")
	d := apptest.New(t, top, apptest.Clock(t0))
	apptest.Send(d, "in", sec(60), sec(7200), time.Unix(-5, 0), time.Time{})
	var got []time.Time
	for _, r := range d.Records("out") {
		got = append(got, r.Time)
	}
	equal(t, "timestamps", got, []time.Time{sec(60), t0, t0, t0})
}

func TestTopicsAreChosenPerRecordAndMatchedByPattern(t *testing.T) {
	top := topology.New()
	op.ToTopics(op.FromPattern[string](top, `in\..*`), func(topic string) string { return topic })
	d := apptest.New(t, top, apptest.Topics("in.a", "in.b", "other.in.c", "x", "y"))
	apptest.Send(d, "in.a", "x", "missing", "test-checkpoints", "not a name")
	apptest.Send(d, "in.b", "y", "x")
	apptest.Send(d, "other.in.c", "y")
	apptest.Want(d, "x", "x", "x")
	apptest.Want(d, "y", "y")
	equal(t, "dead letters", causes(d), []topology.Cause{topology.Unwritable, topology.Unwritable, topology.Unwritable})
}

func TestABoundedSourceEndsWhereItsTopicFirstEnded(t *testing.T) {
	top := topology.New()
	in := op.From(top, "in", op.EventTime(timeOf, 0), op.Bounded())
	op.To(op.Count(op.Window(op.KeyBy(in, keyOf), op.Tumbling(time.Minute)), "count"), "out")
	d := apptest.New(t, top)
	apptest.Send(d, "in", event{Key: "a", At: sec(1)}, event{Key: "a", At: sec(2)})
	apptest.Want[int](d, "out", 2)
	apptest.Send(d, "in", event{Key: "a", At: sec(70)})
	d.Restart()
	d.WantNothing("out")
	equal(t, "dead letters", causes(d), nil)
}

func TestStartUpReportsEveryMistakeWithItsLine(t *testing.T) {
	type hidden struct{ secret int }
	top := topology.New()
	in := op.From[event](top, "no spaces", op.KeyFormat(codec.JSON()), op.MaxDrift(0))
	op.To(in, "out", op.StartAtLatest(), op.Format(codec.Raw()))
	op.Count(op.KeyBy(in, func(e event) *int { return &e.ID }), "twice")
	op.Count(op.KeyBy(in, keyOf, op.Parallelism(0)), "twice")
	op.Aggregate(op.KeyBy(in, keyOf), "a.b", func(h hidden, _ event) hidden { return hidden{h.secret + 1} }, nil)
	op.FromPattern[string](top, "(")
	_, err := top.Compile()
	for _, want := range []string{
		"not a topic name", "KeyFormat has no use", "MaxDrift cannot take", "StartAtLatest is an option of sources", "does not suit",
		"its key cannot be stored", "Parallelism(0)", "name is taken", `"a.b"`, "secret", "not a regular expression", "edges_test.go:",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q:\n%v", want, err)
		}
	}
}

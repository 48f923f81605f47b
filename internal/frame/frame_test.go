package frame

import (
	"encoding/hex"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/millrace-stream/millrace/internal/record"
)

type entry struct {
	meta  record.Meta
	value []byte
}

func readAll(data []byte) (r Reader, entries []entry, marks []Watermark, err error) {
	for r, err = Open(data); err == nil && r.More(); {
		if r.Kind == Watermarks {
			var w Watermark
			w, err = r.Watermark()
			marks = append(marks, w)
			continue
		}
		var e entry
		e.value, err = r.Record(&e.meta)
		entries = append(entries, e)
	}
	return r, entries, marks, err
}

func TestRecordsComeBackAsTheyWereAdded(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	nullable := func() []byte { return [][]byte{nil, {}, []byte("x"), make([]byte, 300)}[r.IntN(4)] }
	w := NewWriter("channel", 300)
	for range 200 {
		var want []entry
		for range 1 + r.IntN(10) {
			e := entry{record.Meta{Key: nullable(), StateKey: append([]byte{}, nullable()...)}, append([]byte{}, nullable()...)}
			e.meta.Time = []int64{record.NoTime, -1, 0, r.Int64()}[r.IntN(4)]
			for range r.IntN(3) {
				e.meta.Headers = append(e.meta.Headers, record.Header{Key: string(nullable()), Value: nullable()})
			}
			if topic := []string{"", "a", "b"}[r.IntN(3)]; topic != "" {
				e.meta.Origin = record.Origin{Topic: topic, Partition: r.Int32(), Offset: r.Int64()}
			}
			w.Add(&e.meta, e.value)
			want = append(want, e)
		}
		header, got, _, err := readAll(w.Take())
		if err != nil || string(header.Name) != "channel" || header.Schema != 300 || !reflect.DeepEqual(got, want) {
			t.Fatalf("read %+v, %+v, %v\nwant %+v", header, got, err, want)
		}
	}
}

func samples() (records, watermarks []byte) {
	w := NewWriter("c", 1)
	w.Add(&record.Meta{
		Key: []byte("k"), Time: 5, StateKey: []byte("s"), Headers: []record.Header{{Key: "h"}},
		Origin: record.Origin{Topic: "t", Partition: 2, Offset: 3},
	}, []byte("v"))
	w.Add(&record.Meta{Time: 4}, nil)
	return w.Take(), AppendWatermarks(nil, "s", []Watermark{{1, -2}})
}

func TestTheStoredFormatStaysTheSame(t *testing.T) {
	records, watermarks := samples()
	for want, got := range map[string][]byte{"01010163010f0a016b01016800017402060173017600010000": records, "010201730103": watermarks} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
	if _, _, marks, err := readAll(watermarks); err != nil || !reflect.DeepEqual(marks, []Watermark{{1, -2}}) {
		t.Errorf("read %v, %v", marks, err)
	}
}

func TestWhatIsNoFrameIsRefused(t *testing.T) {
	records, _ := samples()
	for _, data := range [][]byte{nil, []byte("garbage"), {2, 1, 0, 1}, {1, 3, 0}, records[:len(records)-1], {1, 1, 0, 1, unknownFlag, 0, 0, 0}} {
		if _, _, _, err := readAll(data); err == nil {
			t.Errorf("%x was read", data)
		}
	}
}

func FuzzReader(f *testing.F) {
	records, watermarks := samples()
	f.Add(records)
	f.Add(watermarks)
	f.Fuzz(func(t *testing.T, data []byte) {
		header, entries, _, err := readAll(data)
		if err != nil || header.Kind != Records {
			return
		}
		w := NewWriter(string(header.Name), header.Schema)
		for i, e := range entries {
			if e.meta.Origin.Topic == "" {
				entries[i].meta.Origin = record.Origin{} // there is no origin without a topic
			}
			w.Add(&e.meta, e.value)
		}
		if _, again, _, err := readAll(w.Take()); err != nil || !reflect.DeepEqual(again, entries) {
			t.Errorf("written again it reads as %+v, %v; want %+v", again, err, entries)
		}
	})
}

package main

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitions = 3
	// disorder is the bound that the engines are given. The input stays just
	// inside it: right at the bound, whether Flink has closed a session that a
	// record touches depends on timing.
	disorder = 3 * time.Second
	// tick divides every gap, bound and window size. Most times are on it or a
	// millisecond off, so that many records are on an edge or next to one.
	tick = 100 * time.Millisecond
)

var epoch = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

// input describes the records of a run. The same input gives the same records.
type input struct {
	seed   uint64
	events int // in each topic
}

// source is the randomness of one topic.
type source struct{ *rand.Rand }

func (in input) source(topic string) source {
	return source{rand.New(rand.NewPCG(in.seed, uint64(crc32.ChecksumIEEE([]byte(topic)))))}
}

// time dates record i of a topic, up to disorder before those around it. A pause
// after each hundred leaves windows empty, and ends even a hot key's session.
func (s source) time(i int) time.Time {
	ticks := i + i/100*73 - s.IntN(int(disorder/tick))
	at := epoch.Add(time.Duration(ticks) * tick)
	if s.IntN(4) == 0 {
		at = at.Add(time.Duration(s.IntN(3)-1) * time.Millisecond)
	}
	return at
}

// skewed picks from n keys, of which the first gets about a quarter.
func (s source) skewed(prefix string, n int) string {
	return prefix + strconv.FormatUint(rand.NewZipf(s.Rand, 1.2, 1, uint64(n-1)).Uint64(), 10)
}

// eventRecords returns records with the value "id key amount". Some are written
// twice. Unless they are keyed, a key's records are spread over all partitions.
func (in input) eventRecords(topic string, keyed bool) (records []*kgo.Record) {
	s := in.source(topic)
	for i := range in.events {
		key := s.skewed("k", 100)
		r := kgo.Record{Topic: topic, Timestamp: s.time(i), Value: fmt.Appendf(nil, "%d %s %d", i, key, s.IntN(41)-20)}
		if r.Key = []byte(key); !keyed {
			r.Key = strconv.AppendInt(nil, s.Int64(), 36)
		}
		if s.IntN(30) == 0 && i > 0 {
			r = *records[i-1]
		}
		records = append(records, &r)
	}
	return records
}

// tableKeys is how many keys a table has, so that each changes several times.
func (in input) tableKeys() int { return in.events/10 + 2 }

// anyKey picks a table's key: half the time a hot one, and otherwise any.
func (s source) anyKey(prefix string, n int) string {
	if s.IntN(2) == 0 {
		return s.skewed(prefix, n)
	}
	return prefix + strconv.Itoa(s.IntN(n))
}

// tableRecords returns changes to rows with the value "reference amount", and
// tombstones. The reference is a key that starts with "c", or "none".
func (in input) tableRecords(topic, keyPrefix string) (records []*kgo.Record) {
	s := in.source(topic)
	for i := range in.events {
		r := &kgo.Record{Topic: topic, Timestamp: s.time(i), Key: []byte(s.anyKey(keyPrefix, in.tableKeys()))}
		switch s.IntN(10) {
		case 0, 1: // a tombstone
		case 2:
			r.Value = fmt.Appendf(nil, "none %d", s.IntN(10))
		default:
			r.Value = fmt.Appendf(nil, "%s %d", s.anyKey("c", in.tableKeys()), s.IntN(10))
		}
		records = append(records, r)
	}
	return records
}

// probeRecords returns numbered records to look up in the tables.
func (in input) probeRecords() (records []*kgo.Record) {
	s := in.source("probes")
	for i := range in.events {
		records = append(records, &kgo.Record{
			Topic: "probes", Timestamp: s.time(i), Key: []byte(s.anyKey("c", in.tableKeys())), Value: []byte(strconv.Itoa(i)),
		})
	}
	return records
}

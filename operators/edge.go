package operators

import (
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/topology"
)

// Edge holds the settings of a source or a sink. Options fill it in.
type Edge struct {
	values, keys codec.Format // nil for the default

	source     topology.Source
	eventTime  any // a func(T) time.Time
	disorder   time.Duration
	maxAhead   time.Duration
	sourceOnly []string // the options given that a sink must refuse

	tombstone any // a func(T) bool
	problems  []error
}

// SourceOption is a setting of a source of T.
type SourceOption[T any] func(*Edge)

// SinkOption is a setting of a sink of T.
type SinkOption[T any] func(*Edge)

// EdgeOption is a setting that needs no type, so it can be passed to any source or sink.
type EdgeOption = func(*Edge)

// Format sets the format of values. The default is raw bytes for string and
// []byte, and JSON for everything else.
func Format(f codec.Format) EdgeOption { return func(e *Edge) { e.values = f } }

// KeyFormat sets the format in which [FromTable] reads keys, and in which [To]
// writes those of a [Keyed] stream or a [Table]. The default is as for [Format].
func KeyFormat(f codec.Format) EdgeOption { return func(e *Edge) { e.keys = f } }

// EventTime takes each record's time from its value. Disorder is how far a
// record may trail the newest one of its partition and still be sure to count:
// windows close that much later. A zero time means that the record has none.
// With a nil function, the time is the Kafka timestamp.
func EventTime[T any](at func(T) time.Time, disorder time.Duration) SourceOption[T] {
	return func(e *Edge) {
		e.eventTime, e.disorder = at, disorder
		e.atLeast("EventTime", disorder, 0)
	}
}

// TombstoneIf writes a null value in place of those for which deleted returns true.
func TombstoneIf[T any](deleted func(T) bool) SinkOption[T] {
	return func(e *Edge) { e.tombstone = deleted }
}

func (e *Edge) atLeast(option string, d, least time.Duration) {
	if d < least {
		e.problems = append(e.problems, fmt.Errorf("%s cannot take %v: give at least %v", option, d, least))
	}
}

func sourceOption(name string, set func(*Edge)) EdgeOption {
	return func(e *Edge) {
		e.sourceOnly = append(e.sourceOnly, name)
		set(e)
	}
}

// MaxAhead sets how far ahead of the wall clock a source's record may be dated.
// The default is 15 minutes. Without the limit, one wrong date would close every
// window and make all later records late.
func MaxAhead(d time.Duration) EdgeOption {
	return sourceOption("MaxAhead", func(e *Edge) { e.maxAhead = d; e.atLeast("MaxAhead", d, 0) })
}

// StartAtLatest has the job's first run skip what the topic holds by then. Later
// runs resume from their checkpoints, and partitions added later are read whole.
func StartAtLatest() EdgeOption {
	return sourceOption("StartAtLatest", func(e *Edge) { e.source.StartAtLatest = true })
}

// StartAt is [StartAtLatest] for the first record of each partition whose Kafka
// timestamp is at or after t.
func StartAt(t time.Time) EdgeOption {
	return sourceOption("StartAt", func(e *Edge) { e.source.StartAt = t })
}

// Bounded ends a source at the offsets where its topics ended when the job first
// ran. A job whose sources are all bounded then closes its windows and exits.
func Bounded() EdgeOption { return sourceOption("Bounded", func(e *Edge) { e.source.Bounded = true }) }

// MaxDrift pauses a partition of this source while its watermark leads the lowest
// among the connected sources by more than d. That bounds the windows and join
// rows that a replay keeps open. Instances compare watermarks a few times a
// second, and event time advances by at most d each time.
func MaxDrift(d time.Duration) EdgeOption {
	return sourceOption("MaxDrift", func(e *Edge) { e.source.MaxDrift = d; e.atLeast("MaxDrift", d, time.Millisecond) })
}

// FollowClock lets the wall clock close windows when input is quiet: while all
// connected source partitions are idle, this source's watermark follows the clock
// at a distance of lag. A record that then arrives dated earlier is behind it.
func FollowClock(lag time.Duration) EdgeOption {
	return sourceOption("FollowClock", func(e *Edge) { e.source.ClockLag = lag; e.atLeast("FollowClock", lag, time.Millisecond) })
}

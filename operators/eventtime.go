package operators

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

var errNoTime = errors.New("it has no event time, which this operator needs")

// milliOf returns a record's event time. If it has none, that is below every time.
func milliOf(m *Meta) int64 {
	at, _ := m.UnixMilli()
	return at
}

// onTime returns a record's event time, or why it is rejected: it has none, or it
// is behind the watermark.
func onTime(t topology.Task, m *Meta) (int64, topology.Cause, error) {
	switch at, ok := m.UnixMilli(); {
	case !ok:
		return at, topology.NoTime, errNoTime
	case at < t.Watermark():
		return at, topology.Late, fmt.Errorf("it is dated %s, and the watermark is at %s", stamp(at), stamp(t.Watermark()))
	default:
		return at, "", nil
	}
}

// errClosed says why a record is too late for its last window, which ends at end.
func errClosed(at, end, watermark int64) error {
	return fmt.Errorf("it is dated %s, and its window ended at %s; the watermark is at %s", stamp(at), stamp(end), stamp(watermark))
}

func stamp(unixMilli int64) string { return time.UnixMilli(unixMilli).UTC().Format(time.RFC3339Nano) }

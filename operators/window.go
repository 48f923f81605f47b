package operators

import (
	"fmt"
	"time"
)

// Windows is a way of cutting a stream by event time.
type Windows struct {
	size time.Duration
}

// Tumbling returns windows of one size that follow each other without gaps,
// aligned to the Unix epoch. The size must be whole milliseconds.
func Tumbling(size time.Duration) Windows { return Windows{size} }

func (w Windows) String() string { return fmt.Sprintf("tumbling windows of %v", w.size) }

func (w Windows) check() error {
	if w.size < time.Millisecond || w.size%time.Millisecond != 0 {
		return fmt.Errorf("%v are not possible: use a positive, whole number of milliseconds, such as time.Minute", w)
	}
	return nil
}

// end returns the end of the window that holds a time.
func (w Windows) end(at int64) int64 {
	size := w.size.Milliseconds()
	into := at % size
	if into < 0 {
		into += size
	}
	return at - into + size
}

// WindowKey names one window of one key. It holds the times from Start up to,
// but not including, End. Both are in UTC.
type WindowKey[K comparable] struct {
	Key   K         `json:"key"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Windowed is a keyed stream cut into windows, ready to be aggregated.
type Windowed[K comparable, T any] struct {
	keyed   Keyed[K, T]
	windows Windows
}

// Window cuts each key's records into windows.
//
// An aggregate of it gives one final result for each window that has records,
// when the watermark reaches the window's end. The result is dated at the
// window's last millisecond. A record that comes after that, or that has no
// time, is dead-lettered.
func Window[K comparable, T any](in Keyed[K, T], w Windows) Windowed[K, T] {
	return Windowed[K, T]{in, w}
}

func (w Windowed[K, T]) groups() grouping[WindowKey[K], T] {
	key := func() func(*Meta) (WindowKey[K], error) {
		get := w.keyed.keys.Getter()
		return func(m *Meta) (WindowKey[K], error) {
			key, err := get(m.StateKey())
			at, _ := m.UnixMilli()
			end := time.UnixMilli(w.windows.end(at)).UTC()
			return WindowKey[K]{key, end.Add(-w.windows.size), end}, err
		}
	}
	return grouping[WindowKey[K], T]{w.keyed.records, w.keyed.keys.Exchange, key, &w.windows}
}

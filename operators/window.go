package operators

import "time"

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
			return WindowKey[K]{key, end.Add(-time.Duration(w.windows.size) * time.Millisecond), end}, err
		}
	}
	return grouping[WindowKey[K], T]{w.keyed.records, w.keyed.keys.Exchange, key, &w.windows}
}

package operators

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"
)

// Windows is a way of cutting a stream. Durations must be whole milliseconds.
type Windows struct {
	kind windowKind
	// In milliseconds, or in records for count windows. A session's size and slide are its gap.
	size, slide, offset int64
	zone                *time.Location
	name                string // part of the meaning of stored state
	problem             error
}

type windowKind uint8

const (
	fixedWindows windowKind = iota + 1 // tumbling or sliding
	dayWindows
	sessionWindows
	countWindows
)

// Tumbling returns windows of one size that follow each other without gaps,
// aligned to the Unix epoch.
func Tumbling(size time.Duration) Windows { return Sliding(size, size) }

// Sliding returns windows of one size, one of which starts at every multiple of
// slide since the Unix epoch. Kafka Streams calls them hopping windows.
func Sliding(size, slide time.Duration) Windows {
	w := Windows{kind: fixedWindows, size: size.Milliseconds(), slide: slide.Milliseconds(), name: fmt.Sprint("tumbling windows of ", size)}
	if slide != size {
		w.name = fmt.Sprintf("sliding windows of %v every %v", size, slide)
	}
	w.problem = cmp.Or(wholeMillis(size), wholeMillis(slide), w.gapless())
	return w
}

// Sessions returns windows that last from a key's first record until gap after
// its last. Records up to gap apart, inclusive, are in one session.
func Sessions(gap time.Duration) Windows {
	ms := gap.Milliseconds()
	return Windows{kind: sessionWindows, size: ms, slide: ms, name: fmt.Sprint("sessions with a gap of ", gap), problem: wholeMillis(gap)}
}

// Days returns the calendar days of a time zone, which may have 23 or 25 hours.
func Days(zone *time.Location) Windows {
	if zone == nil || zone == time.Local {
		return Windows{kind: dayWindows, name: "days in the host's zone", problem: errors.New("hosts may differ, so name the zone with time.LoadLocation")}
	}
	// A fixed zone may have any name, so its offset is spelled out too.
	offset := time.Date(2020, 1, 1, 0, 0, 0, 0, zone).Format("-07:00")
	return Windows{kind: dayWindows, zone: zone, name: fmt.Sprintf("days in %v (%s)", zone, offset)}
}

// TumblingCount returns windows of n records of a key, in the order of arrival.
func TumblingCount(n int) Windows { return SlidingCount(n, n) }

// SlidingCount returns a window after every slide records of a key. It holds the
// last n of them, or all if there have been fewer.
func SlidingCount(n, slide int) Windows {
	w := Windows{kind: countWindows, size: int64(n), slide: int64(slide), name: fmt.Sprintf("windows of %d records every %d", n, slide)}
	w.offset = -w.size // they end, rather than start, at multiples of the slide
	if w.problem = w.gapless(); n < 1 || slide < 1 || w.size > 1<<40 {
		w.problem = errors.New("use counts from 1 to 2^40")
	}
	return w
}

// Offset shifts tumbling or sliding windows: hours with an offset of 15 minutes
// start at a quarter past. It may be negative.
func (w Windows) Offset(d time.Duration) Windows {
	switch {
	case w.kind != fixedWindows:
		w.problem = errors.New("only Tumbling and Sliding take an Offset")
	case d%time.Millisecond != 0:
		w.problem = errors.New("use an offset of whole milliseconds")
	}
	if d != 0 {
		w.offset, w.name = w.offset+d.Milliseconds(), fmt.Sprintf("%s, offset by %v", w.name, d)
	}
	return w
}

// String describes the windows in words.
func (w Windows) String() string { return w.name }

func wholeMillis(d time.Duration) error {
	if d < time.Millisecond || d%time.Millisecond != 0 {
		return errors.New("use a positive, whole number of milliseconds, such as time.Minute")
	}
	return nil
}

func (w Windows) gapless() error {
	if w.slide > w.size {
		return errors.New("records between two windows would be lost: use a slide up to the size, and Filter out what is not wanted")
	}
	return nil
}

// check says why the windows cannot work. The methods below need it to pass.
func (w Windows) check() error {
	switch {
	case w.kind == 0:
		return errors.New("its Windows are the zero value: use a function such as Tumbling")
	case w.problem != nil:
		return fmt.Errorf("%v are not possible: %w", w, w.problem)
	}
	return nil
}

// aligned reports whether a time alone decides a record's windows, as it does
// for tumbling and sliding windows and days, but not for sessions and counts.
func (w Windows) aligned() bool { return w.kind == fixedWindows || w.kind == dayWindows }

// overlap reports whether a record can be in more than one window.
func (w Windows) overlap() bool { return w.slide < w.size }

// spans yields the start and end of each aligned window that holds a time, the earliest first.
func (w Windows) spans(at int64) iter.Seq2[int64, int64] {
	return func(yield func(start, end int64) bool) {
		if w.kind == dayWindows {
			yield(w.day(at))
			return
		}
		for end := w.end(at); end-w.size <= at && yield(end-w.size, end); {
			end += w.slide
		}
	}
}

// end returns the end of the earliest aligned window that holds a time.
func (w *Windows) end(at int64) int64 {
	if w.kind == dayWindows {
		_, end := w.day(at)
		return end
	}
	return w.after(at, w.offset+w.size)
}

// after returns the first time after at that is a whole number of slides from origin.
func (w *Windows) after(at, origin int64) int64 {
	into := (at - origin) % w.slide
	if into < 0 {
		into += w.slide
	}
	return at - into + w.slide
}

// day returns the calendar day that holds a time.
func (w *Windows) day(at int64) (start, end int64) {
	const day = 24 * time.Hour
	local := time.UnixMilli(at).In(w.zone)
	_, east := local.Zone()
	date := local.Add(time.Duration(east) * time.Second).Truncate(day)
	start, end = w.dayStart(date), w.dayStart(date.Add(day))
	if at >= end { // the clocks went back across midnight
		return end, w.dayStart(date.Add(2 * day))
	}
	return start, end
}

// dayStart returns when the zone's clocks first reach a date, which is given as
// midnight in UTC. time.Date will not do: midnight may be skipped, or come twice.
func (w *Windows) dayStart(date time.Time) int64 {
	for from := date.Add(-24 * time.Hour).In(w.zone); ; {
		_, east := from.Zone()
		_, until := from.ZoneBounds()
		if midnight := date.Add(-time.Duration(east) * time.Second); !until.After(from) || midnight.Before(until) {
			return max(midnight.UnixMilli(), from.UnixMilli())
		}
		from = until
	}
}

// windowSpan is the times, or the numbers of a key's records, from Start up to End.
type windowSpan struct{ Start, End int64 }

var everyPosition = windowSpan{math.MinInt64, math.MaxInt64}

// next returns the window after s, where windows overlap.
func (w *Windows) next(s windowSpan) windowSpan {
	return windowSpan{s.Start + w.slide, s.End + w.slide}
}

// endingAt returns the aligned or count window with that end.
func (w *Windows) endingAt(end int64) windowSpan {
	if w.kind == dayWindows {
		start, _ := w.day(end - 1)
		return windowSpan{start, end}
	}
	return windowSpan{end - w.size, end}
}

// lastEnd returns the end of the latest aligned or count window that holds a time.
func (w *Windows) lastEnd(at int64) int64 {
	if !w.overlap() {
		return w.end(at)
	}
	return w.after(at, w.offset) - w.slide + w.size
}

// leaving returns the part of a window that no later window holds.
func (w *Windows) leaving(s windowSpan) windowSpan {
	if w.overlap() {
		s.End = s.Start + w.slide
	}
	return s
}

// paneFinder finds the pane of a time: the stretch around it in which no window
// starts or ends, so that all its records share their windows. There are at most
// two to a slide. For sessions it is a stretch of one gap.
//
// It belongs to one task, and remembers its last answer, which is mostly the next.
type paneFinder struct {
	Windows
	pane  windowSpan
	first windowSpan // the earliest window that holds the pane
}

func (f *paneFinder) find(at int64) {
	if at < f.pane.Start || at >= f.pane.End {
		f.move(at)
	}
}

func (f *paneFinder) move(at int64) {
	f.first = f.endingAt(f.end(at))
	if f.pane = f.first; f.overlap() {
		start := f.after(at, f.offset)
		f.pane = windowSpan{max(start, f.first.End) - f.slide, min(start, f.first.End)}
	}
}

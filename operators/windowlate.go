package operators

import "github.com/millrace-stream/millrace/topology"

// Late returns the records that come too late for all their windows, with their
// key, headers, time and origin. If the program reads it, they no longer go to the
// dead-letter topic, and the counter "late" counts them.
//
// Each aggregate of the windows judges for itself, so a record appears once for
// every aggregate that lacks it.
func (w Windowed[K, T]) Late() Stream[T] {
	l := w.late
	if !l.asked {
		l.asked, l.o = true, topology.NewOperator(w.keyed.topology(), "Late", "")
		l.port, l.records = topology.Write[T](l.o)
		for _, in := range l.inputs {
			topology.Read(l.o, in, l.port.Open)
		}
	}
	return l.records
}

// lateRecords gathers the late records of a Windowed's operators, which may be
// added before or after Late is called.
type lateRecords[T any] struct {
	inputs []Stream[T]

	asked   bool // the rest is set
	o       topology.Operator
	port    topology.Port[T]
	records Stream[T]
}

// rejecter is [topology.Reject] for one task.
type rejecter[T any] func(m *Meta, v T, cause topology.Cause, err error) error

func plainRejecter[T any](t topology.Task) rejecter[T] {
	return func(m *Meta, v T, cause topology.Cause, err error) error { return topology.Reject(t, m, v, cause, err) }
}

// from gives an operator the way to reject records, of which the late ones go to
// Late if that is read.
func (l *lateRecords[T]) from(o topology.Operator) func(topology.Task) rejecter[T] {
	if l == nil {
		return plainRejecter[T]
	}
	port, out := topology.Write[T](o)
	if l.inputs = append(l.inputs, out); l.asked {
		topology.Read(l.o, out, l.port.Open)
	}
	return func(t topology.Task) rejecter[T] {
		if !l.records.HasReaders() {
			return plainRejecter[T](t)
		}
		emit, count := port.Open(t), t.Counter("late")
		return func(m *Meta, v T, cause topology.Cause, err error) error {
			if cause != topology.Late {
				return topology.Reject(t, m, v, cause, err)
			}
			count(1)
			return emit(m, v)
		}
	}
}

package operators

import (
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// StateOption is a setting of an operator's state.
type StateOption func(*stateSettings)

type stateSettings struct {
	ttl    time.Duration
	hasTTL bool
}

func stateSettingsOf(opts []StateOption) (s stateSettings) {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// TTL deletes a piece of state, from disk and changelog too, once it has not been
// written for this long by the wall clock. An aggregate then starts its key anew,
// and passes on no deletion.
func TTL(d time.Duration) StateOption { return func(s *stateSettings) { s.ttl, s.hasTTL = d, true } }

// deadline is when an entry expires, and when its timer will look at it. A write
// moves only the first, so it costs no timer.
type deadline struct{ Expires, Timer int64 }

// expiry deletes one task's entries of some other state. An entry is a state key
// and an element, which may be empty. A nil *expiry does nothing.
type expiry struct {
	task      topology.Task
	remove    func(key, element []byte) error
	ttl       int64
	deadlines *statestore.Map[deadline]
	timers    *statestore.Timed[int] // the length of the state key within the entry
	entry     []byte                 // scratch
}

// expiring declares the expiry of the operator's state of that name, if the
// settings have a TTL. open returns the function that deletes an entry.
func expiring(o topology.Operator, name string, s stateSettings, open func(topology.Task) func(key, element []byte) error) func(topology.Task) *expiry {
	if !s.hasTTL {
		return func(topology.Task) *expiry { return nil }
	}
	if s.ttl < time.Millisecond {
		o.Fail(fmt.Errorf("a TTL of %v would delete state at once: give at least a millisecond", s.ttl))
	}
	var (
		deadlines = topology.KeepMap[deadline](o, name+"/deadlines", "")
		timers    *topology.State[statestore.Timed[int]]
	)
	create := func(t topology.Task) *expiry {
		return &expiry{task: t, remove: open(t), ttl: s.ttl.Milliseconds(), deadlines: deadlines.Open(t), timers: timers.Open(t)}
	}
	timers = topology.KeepTimed(o, name+"/expiry", "", topology.WallClock, func(t topology.Task) topology.Emit[int] {
		e := create(t)
		return func(m *Meta, keyLength int) error { return e.look(m.StateKey(), keyLength) }
	})
	return create
}

// look deletes an entry whose timer was due, unless it has been written since.
func (e *expiry) look(entry []byte, keyLength int) error {
	d, _, err := e.deadlines.Update(entry)
	if err != nil {
		return err
	}
	if d.Expires > e.task.Now() {
		return e.arm(d, entry, keyLength)
	}
	if err := e.deadlines.Delete(entry); err != nil {
		return err
	}
	return e.remove(entry[:keyLength], entry[keyLength:])
}

func (e *expiry) arm(d *deadline, entry []byte, keyLength int) error {
	d.Timer = d.Expires
	length, _, err := e.timers.Update(d.Timer, entry)
	if err == nil {
		*length = keyLength
	}
	return err
}

// written starts an entry's time to live anew.
func (e *expiry) written(key, element []byte) error {
	if e == nil {
		return nil
	}
	e.entry = append(append(e.entry[:0], key...), element...)
	d, armed, err := e.deadlines.Update(e.entry)
	if err != nil {
		return err
	}
	if d.Expires = e.task.Now() + e.ttl; armed {
		if d.Timer <= d.Expires {
			return nil
		}
		// A new version of the job has shortened the TTL, or the clock has gone back.
		if err := e.timers.Delete(d.Timer, e.entry); err != nil {
			return err
		}
	}
	return e.arm(d, e.entry, len(key))
}

// renew is written for a whole key that is about to be changed. If its time is
// up, it is deleted first.
func (e *expiry) renew(key []byte) error {
	if e == nil {
		return nil
	}
	expired, err := e.expired(key, nil)
	if expired {
		err = e.remove(key, nil)
	}
	if err != nil {
		return err
	}
	return e.written(key, nil)
}

// overdue reports whether some entry may have expired without being deleted yet.
// The clock moves while other timers fire, and while a task reads a batch.
func (e *expiry) overdue() (bool, error) {
	if e == nil {
		return false, nil
	}
	_, due, err := e.timers.Next(e.task.Now())
	return due, err
}

// expired reports whether an entry's time is up. Ask before using one that was found.
func (e *expiry) expired(key, element []byte) (bool, error) {
	if due, err := e.overdue(); !due {
		return false, err
	}
	e.entry = append(append(e.entry[:0], key...), element...)
	d, armed, err := e.deadlines.Get(e.entry)
	return armed && d.Expires <= e.task.Now(), err
}

// catchUp deletes expired entries ahead of their timers, and reports whether it
// got through them. It stops at a number that one epoch can hold.
func (e *expiry) catchUp() (done bool, err error) {
	const most = 256
	for range most {
		if due, err := e.overdue(); !due {
			return true, err
		}
		var keyLength int
		e.entry, keyLength = e.timers.Pop(e.entry)
		if err := e.look(e.entry, keyLength); err != nil {
			return false, err
		}
	}
	return false, nil
}

// deleted forgets an entry that the operator has deleted itself.
func (e *expiry) deleted(key, element []byte) error {
	if e == nil {
		return nil
	}
	e.entry = append(append(e.entry[:0], key...), element...)
	d, armed, err := e.deadlines.Get(e.entry)
	if err != nil || !armed {
		return err
	}
	if err := e.timers.Delete(d.Timer, e.entry); err != nil {
		return err
	}
	return e.deadlines.Delete(e.entry)
}

package slot

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// mailbox carries work from other goroutines to the slot's. A channel would not
// do: the slot waits inside the Kafka client, where only a context can reach it.
type mailbox struct {
	flag      atomic.Bool // something has happened since the last open
	mu        sync.Mutex
	letters   []func() error
	interrupt context.CancelFunc
}

// post has the slot's goroutine call f. An error from f stops the slot.
func (m *mailbox) post(f func() error) {
	m.mu.Lock()
	m.letters = append(m.letters, f)
	m.mu.Unlock()
	m.wake()
}

// wake ends the slot's current wait, or its next.
func (m *mailbox) wake() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.flag.Store(true); m.interrupt != nil {
		m.interrupt()
	}
}

// open runs what was posted, and returns the first error.
func (m *mailbox) open() (first error) {
	if !m.flag.Load() {
		return nil
	}
	m.mu.Lock()
	letters := m.letters
	m.letters = nil
	m.flag.Store(false)
	m.mu.Unlock()
	for _, f := range letters {
		if err := f(); first == nil {
			first = err
		}
	}
	return first
}

// untilMail returns a context that ends at the deadline or when there is mail.
func (m *mailbox) untilMail(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(parent, deadline)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.interrupt = cancel; m.flag.Load() {
		cancel()
	}
	return ctx, cancel
}

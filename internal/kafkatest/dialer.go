package kafkatest

import (
	"context"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Dialer is a network that fails on demand, between a client and any broker
// that speaks plaintext. Pass kgo.Dialer(d.Dial) to the client.
//
// DropRequest, DropReply and Hold each arm one fault, for the next request with
// the given key on any connection. Faults for one key fire in the order armed.
type Dialer struct {
	t       testing.TB
	ended   chan struct{} // closed when the test ends
	running sync.WaitGroup

	mu     sync.Mutex
	cut    bool
	links  map[*link]bool // the connections that Cut closes
	armed  []*Fault
	counts map[kmsg.Key]int
}

// NewDialer returns a healthy network, which is cut when the test ends.
func NewDialer(t testing.TB) *Dialer {
	d := &Dialer{t: t, ended: make(chan struct{}), links: map[*link]bool{}, counts: map[kmsg.Key]int{}}
	t.Cleanup(func() {
		d.Cut()
		close(d.ended)
		d.running.Wait()
	})
	return d
}

// Dial connects to a broker through the faults.
func (d *Dialer) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	refused := &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	if d.isCut() {
		return nil, refused
	}
	conn, l, err := newLink(ctx, network, address)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cut { // while we dialled
		conn.Close()
		l.close()
		return nil, refused
	}
	d.links[l] = true
	d.running.Go(l.relayReplies)
	d.running.Go(func() {
		l.relayRequests(d)
		d.forget(l)
	})
	return conn, nil
}

func (d *Dialer) isCut() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cut
}

// Cut closes every connection and refuses new ones until Heal. A held request
// is already past the cut.
func (d *Dialer) Cut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cut = true
	for l := range d.links {
		l.close()
	}
}

// Heal lets new connections through again.
func (d *Dialer) Heal() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cut = false
}

// Count returns how many requests with the key clients have sent, faulted ones included.
func (d *Dialer) Count(key kmsg.Key) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts[key]
}

// DropRequest loses the request and closes its connection.
func (d *Dialer) DropRequest(key kmsg.Key) *Fault { return d.arm(key, dropRequest) }

// DropReply lets the broker serve the request, then loses the reply and closes
// the connection.
func (d *Dialer) DropReply(key kmsg.Key) *Fault { return d.arm(key, dropReply) }

// Hold closes the client's side of the connection, and keeps the request from
// the broker until Release.
func (d *Dialer) Hold(key kmsg.Key) Held { return Held{d.arm(key, hold)} }

func (d *Dialer) arm(key kmsg.Key, kind faultKind) *Fault {
	f := &Fault{t: d.t, key: key, kind: kind, released: make(chan struct{})}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.armed = append(d.armed, f)
	return f
}

// see counts a request, and returns the fault that it meets, if any.
func (d *Dialer) see(key kmsg.Key) *Fault {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.counts[key]++
	i := slices.IndexFunc(d.armed, func(f *Fault) bool { return f.key == key })
	if i < 0 {
		return nil
	}
	f := d.armed[i]
	d.armed = slices.Delete(d.armed, i, i+1)
	return f
}

// forget puts a link out of the reach of Cut.
func (d *Dialer) forget(l *link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.links, l)
}

type faultKind int

const (
	dropRequest faultKind = iota
	dropReply
	hold
)

// Fault is one armed failure.
type Fault struct {
	t    testing.TB
	key  kmsg.Key
	kind faultKind

	fired    atomic.Bool
	released chan struct{}
	finished atomic.Bool // the broker is done with the request
	answered atomic.Bool // and replied to it
}

// Fired reports whether a request has met the fault. For DropReply, the broker
// has by then served it.
func (f *Fault) Fired() bool { return f.fired.Load() }

// Wait returns once the fault has fired, and fails the test after 60 s.
func (f *Fault) Wait() {
	f.t.Helper()
	Eventually(f.t, "a "+f.key.Name()+" request to meet its fault", f.Fired)
}

// Held is a fault that keeps a request for later.
type Held struct{ *Fault }

// Release waits for the request to be held, delivers it on its original
// connection, and returns once the broker has served it. Call it once.
func (h Held) Release() {
	h.t.Helper()
	h.Wait()
	close(h.released)
	Eventually(h.t, "the broker to serve the held "+h.key.Name()+" request", h.finished.Load)
	if !h.answered.Load() {
		h.t.Fatalf("the broker closed the connection without answering the held %s request", h.key.Name())
	}
}

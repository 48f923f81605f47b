package kafkatest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A frame is a 4-byte size and a body. A request's body starts with its key (2
// bytes), version (2) and correlation id (4); a reply's with the correlation id.
const (
	sizeBytes     = 4
	requestHeader = 8
	replyHeader   = 4
	maxFrame      = 1 << 28
)

// A link relays one connection, frame by frame. The client's side is a TCP
// connection too, so that the client sees the errors of a real network.
type link struct {
	client, broker net.Conn
	doomed         atomic.Pointer[doomedReply]
	brokerDone     chan struct{} // closed when relayReplies has returned
}

// A doomedReply is the one at which a link ends.
type doomedReply struct {
	correlation uint32
	fault       *Fault
}

// newLink dials the broker, and returns the connection for the client to use.
func newLink(ctx context.Context, network, address string) (net.Conn, *link, error) {
	broker, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, nil, err
	}
	outer, inner, err := socketPair()
	if err != nil {
		return nil, nil, errors.Join(err, broker.Close())
	}
	return outer, &link{client: inner, broker: broker, brokerDone: make(chan struct{})}, nil
}

func socketPair() (dialed, accepted net.Conn, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if dialed, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	for {
		if accepted, err = listener.Accept(); err != nil {
			return nil, nil, errors.Join(err, dialed.Close())
		}
		if accepted.RemoteAddr().String() == dialed.LocalAddr().String() {
			return dialed, accepted, nil
		}
		accepted.Close() // a client still redialling a stopped broker that had this port
	}
}

func (l *link) close() {
	l.client.Close()
	l.broker.Close()
}

// relayRequests runs until the link fails or meets a fault. Requests pipelined
// behind a faulted one are lost with the connection.
func (l *link) relayRequests(d *Dialer) {
	defer l.close()
	for {
		frame, err := readFrame(l.client, requestHeader)
		if err != nil {
			return
		}
		if f := d.see(kmsg.Key(binary.BigEndian.Uint16(frame[sizeBytes:]))); f != nil {
			l.inject(d, f, frame)
			return
		}
		if _, err := l.broker.Write(frame); err != nil {
			return
		}
	}
}

func (l *link) inject(d *Dialer, f *Fault, request []byte) {
	defer f.fired.Store(true)
	defer f.finished.Store(true)
	switch f.kind {
	case dropRequest:
		return
	case hold:
		d.forget(l)
		l.client.Close()
		f.fired.Store(true)
		select {
		case <-f.released:
		case <-d.ended:
			return
		}
	}
	l.doomed.Store(&doomedReply{binary.BigEndian.Uint32(request[sizeBytes+4:]), f})
	if _, err := l.broker.Write(request); err != nil {
		return
	}
	select {
	case <-l.brokerDone:
	case <-d.ended:
	}
}

func (l *link) relayReplies() {
	defer close(l.brokerDone)
	defer l.close()
	for {
		frame, err := readFrame(l.broker, replyHeader)
		if err != nil {
			return
		}
		if doomed := l.doomed.Load(); doomed != nil && doomed.correlation == binary.BigEndian.Uint32(frame[sizeBytes:]) {
			doomed.fault.answered.Store(true)
			return
		}
		// relayRequests notices a client that has gone. The broker's side must
		// outlive it while a request is held.
		_, _ = l.client.Write(frame)
	}
}

// readFrame returns a whole frame whose body has at least header bytes.
func readFrame(r io.Reader, header uint32) ([]byte, error) {
	var prefix [sizeBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size < header || size > maxFrame {
		return nil, fmt.Errorf("a frame of %d bytes is not plaintext Kafka", size)
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err == nil && len(body) < int(size) {
		err = io.ErrUnexpectedEOF
	}
	return append(prefix[:], body...), err
}

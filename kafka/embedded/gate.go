package embedded

import (
	"fmt"
	"net"
)

// A gate is a listener that keeps clients waiting until it is opened. kfake
// serves as soon as it exists, which is before a dataDir can watch it.
type gate struct {
	net.Listener
	opened chan struct{}
}

func newGate() *gate { return &gate{opened: make(chan struct{})} }

func (g *gate) listen(network, address string) (_ net.Listener, err error) {
	if g.Listener, err = net.Listen(network, address); err != nil {
		return nil, fmt.Errorf("%w (choose another port, or 0 for a free one)", err)
	}
	return g, nil
}

func (g *gate) open() { close(g.opened) }

func (g *gate) Accept() (net.Conn, error) {
	<-g.opened
	return g.Listener.Accept()
}

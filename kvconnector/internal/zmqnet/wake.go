package zmqnet

import (
	"errors"
	"sync"

	"github.com/pebbe/zmq4"

	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

const wakeEndpoint = "inproc://wake"

// waker lets any goroutine interrupt the poll, even after the network has closed.
type waker struct {
	// sleeper is polled, and a frame from waker makes it readable.
	sleeper *zmq4.Socket

	mu     sync.Mutex
	waker  *zmq4.Socket
	faults []handoff.Frame
}

func (a *waker) open(ctx *zmq4.Context) (err error) {
	if a.sleeper, err = ctx.NewSocket(zmq4.PAIR); err != nil {
		return err
	}
	if a.waker, err = ctx.NewSocket(zmq4.PAIR); err != nil {
		return err
	}
	return errors.Join(a.sleeper.Bind(wakeEndpoint), a.waker.SetLinger(0), a.waker.Connect(wakeEndpoint))
}

func (a *waker) Wake() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waker != nil {
		// If the queue is full, a wake-up is on its way already.
		_, _ = a.waker.SendBytes(nil, zmq4.DONTWAIT)
	}
}

// report makes Receive return a link's fault.
func (a *waker) report(fault handoff.Frame) {
	a.mu.Lock()
	a.faults = append(a.faults, fault)
	a.mu.Unlock()
	a.Wake()
}

func (a *waker) takeFaults() (faults []handoff.Frame) {
	a.mu.Lock()
	defer a.mu.Unlock()
	faults, a.faults = a.faults, nil
	return faults
}

func (a *waker) close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := closeSockets(a.waker, a.sleeper)
	a.waker = nil
	return err
}

func closeSockets(sockets ...*zmq4.Socket) (err error) {
	for _, socket := range sockets {
		if socket != nil {
			err = errors.Join(err, socket.Close())
		}
	}
	return err
}

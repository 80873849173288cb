package main

import (
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// linkFault is what a relay does to the bytes that it carries, both ways.
type linkFault string

const (
	unharmed linkFault = ""
	// cut resets every connection, old and new.
	cut linkFault = "cut"
	// blackhole takes connections and lets nothing through, not even their end.
	blackhole linkFault = "blackhole"
	delay     linkFault = "delay"
	// corrupt flips a bit in one read of every few.
	corrupt linkFault = "corrupt"
)

const (
	longestDelay = 60 * time.Millisecond
	corruptOneIn = 6
)

// relay carries TCP connections to one of the run's own ports.
type relay struct {
	listener net.Listener
	target   string

	mu        sync.Mutex
	healed    sync.Cond
	linkFault linkFault
	random    *rand.Rand
	open      map[*net.TCPConn]struct{}
	// affected counts the reads and connections that the fault has affected.
	affected int
}

func startRelay(listener net.Listener, target string) *relay {
	r := &relay{listener: listener, target: target, open: map[*net.TCPConn]struct{}{}}
	r.healed.L = &r.mu
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go r.carry(near)
		}
	}()
	return r
}

func (r *relay) address() string { return r.listener.Addr().String() }

func (r *relay) connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.open) / 2
}

func (r *relay) close() {
	r.listener.Close()
	r.inject(cut, 0)
}

// inject lasts until restore.
func (r *relay) inject(h linkFault, seed uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.linkFault, r.random, r.affected = h, rand.New(rand.NewPCG(seed, 0)), 0
	r.healed.Broadcast()
	if h == cut {
		r.resetAll()
	}
}

// restore reports whether the fault met any traffic. Unless reset is set, what a
// blackhole has held arrives late.
func (r *relay) restore(reset bool) (met bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	met = r.affected > 0
	if reset {
		r.resetAll()
	}
	r.linkFault = unharmed
	r.healed.Broadcast()
	return met
}

func (r *relay) resetAll() {
	for conn := range r.open {
		r.affected++
		_ = conn.SetLinger(0) // it may be closing already
		conn.Close()
	}
}

// admit keeps conn within reach of a cut until release, unless the link is cut now.
func (r *relay) admit(conn net.Conn) (admitted bool, release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[conn.(*net.TCPConn)] = struct{}{}
	return r.linkFault != cut, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.open, conn.(*net.TCPConn))
		conn.Close()
	}
}

func (r *relay) carry(near net.Conn) {
	admitted, release := r.admit(near)
	defer release()
	if !admitted {
		return
	}
	far, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	admitted, release = r.admit(far)
	defer release()
	if admitted {
		var back sync.WaitGroup
		back.Go(func() { r.pump(near, far) })
		r.pump(far, near)
		back.Wait()
	}
}

// pump copies one direction, and passes its end on.
func (r *relay) pump(to, from net.Conn) {
	for buffer := make([]byte, 64<<10); ; {
		n, readErr := from.Read(buffer)
		time.Sleep(r.corrupt(buffer[:n]))
		if _, err := to.Write(buffer[:n]); err != nil {
			from.Close()
			return
		}
		if readErr != nil {
			_ = to.(*net.TCPConn).CloseWrite() // the other direction finds out for itself
			return
		}
	}
}

// corrupt applies the present fault to data, and returns how long to hold it.
func (r *relay) corrupt(data []byte) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.linkFault == blackhole:
		for r.affected++; r.linkFault == blackhole; {
			r.healed.Wait()
		}
	case r.linkFault == delay:
		r.affected++
		return time.Duration(r.random.Int64N(int64(longestDelay)))
	case r.linkFault == corrupt && len(data) > 0 && (r.affected == 0 || r.random.IntN(corruptOneIn) == 0):
		r.affected++
		data[r.random.IntN(len(data))] ^= 1 << r.random.IntN(8)
	}
	return 0
}

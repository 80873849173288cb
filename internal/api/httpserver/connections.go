package httpserver

import (
	"container/list"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

const (
	maxConnections = 1 << 15
	// requestGrace is how long a connection may be without a request while others wait.
	// One that is closed sooner may have a request on its way.
	requestGrace = 5 * time.Second
)

// connectionLimit leaves a quarter of the descriptors to cluster sockets and files.
func connectionLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return maxConnections
	}
	return int(min(files.Cur/4*3, maxConnections))
}

// limitedListener bounds a server's connections. At the limit, new ones wait
// in the kernel's queue. Room is made by ending keep-alive, and by closing those that
// have long been without a request, so slow and idle clients cannot lock others out.
type limitedListener struct {
	net.Listener
	limit    int
	log      *slog.Logger
	warnings rate.Sometimes
	// changed has a value once a connection has ended or become idle, or the listener has closed.
	changed chan struct{}

	mu sync.Mutex
	// open has each connection's place in idle, or nil while it has a request.
	open   map[net.Conn]*list.Element
	idle   list.List
	closed bool
}

type idleConn struct {
	net.Conn
	since time.Time
}

func newLimitedListener(listener net.Listener, limit int, log *slog.Logger) *limitedListener {
	return &limitedListener{
		Listener: listener, limit: limit, log: log, warnings: rate.Sometimes{Interval: trust.WarningInterval},
		changed: make(chan struct{}, 1), open: map[net.Conn]*list.Element{},
	}
}

// Accept takes a connection before it waits, so that room is made only when somebody wants it.
func (c *limitedListener) Accept() (net.Conn, error) {
	conn, err := c.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for wait := c.makeRoom(); wait > 0; wait = c.makeRoom() {
		c.warnings.Do(func() { c.log.Warn("too many HTTP connections; new ones wait their turn", "limit", c.limit) })
		select {
		case <-c.changed:
		case <-time.After(wait):
		}
	}
	return conn, nil
}

// makeRoom returns 0 if there is room, and otherwise how soon it could make some.
func (c *limitedListener) makeRoom() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case len(c.open) < c.limit || c.closed:
		return 0
	case c.idle.Len() == 0:
		return requestGrace
	}
	oldest := c.idle.Front().Value.(idleConn)
	if left := requestGrace - time.Since(oldest.since); left > 0 {
		return left
	}
	c.forget(oldest.Conn)
	oldest.Close()
	return 0
}

func (c *limitedListener) Close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.notify()
	return c.Listener.Close()
}

// guard has a connection end with its request while the server is full.
func (c *limitedListener) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		full := len(c.open) >= c.limit
		c.mu.Unlock()
		if full {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// track is the http.Server's ConnState. It hears of a new connection before the next Accept.
func (c *limitedListener) track(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn() // closing the TLS layer may wait for the client
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.forget(conn) && state != http.StateNew {
		return
	}
	switch state {
	case http.StateNew, http.StateIdle:
		c.open[conn] = c.idle.PushBack(idleConn{conn, time.Now()})
	case http.StateActive:
		c.open[conn] = nil
	case http.StateHijacked, http.StateClosed:
	}
	c.notify()
}

func (c *limitedListener) notify() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *limitedListener) forget(conn net.Conn) (known bool) {
	place, known := c.open[conn]
	if place != nil {
		c.idle.Remove(place)
	}
	delete(c.open, conn)
	return known
}

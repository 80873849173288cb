// Package drain owns the count of a server's work in progress, so that it can
// stop taking more and wait for the rest. A Gate is safe for concurrent use.
package drain

import (
	"context"
	"sync"
	"time"
)

// Gate lets work in until it is closed. The zero value is open.
type Gate struct {
	mu     sync.Mutex
	inside int
	// empty is made by Close, and closed when the last work has left.
	empty   chan struct{}
	emptied sync.Once
}

// Enter admits new work, which owes a Leave, unless the gate is closed.
func (g *Gate) Enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.empty == nil {
		g.inside++
	}
	return g.empty == nil
}

// Extend adds work that work inside has started, and which may outlive it. It owes a Leave.
func (g *Gate) Extend() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside++
}

// Leave ends one piece of work.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	if g.inside == 0 && g.empty != nil {
		g.emptied.Do(func() { close(g.empty) })
	}
}

// Close stops new work, and returns how much is inside. It is called once.
func (g *Gate) Close() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.empty = make(chan struct{})
	if g.inside == 0 {
		g.emptied.Do(func() { close(g.empty) })
	}
	return g.inside
}

// Closed reports whether Close has been called.
func (g *Gate) Closed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.empty != nil
}

// Wait follows Close, and reports whether all work left before limit passed or ctx ended.
func (g *Gate) Wait(ctx context.Context, limit time.Duration) bool {
	select {
	case <-g.empty:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.inside == 0
}

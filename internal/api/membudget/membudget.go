// Package membudget owns the bound on the memory that requests make a server keep:
// their bodies, their choices and their replies.
//
// A request takes a Claim, grows it before it keeps more, and releases it when it
// ends. What does not fit is refused at once, so no request waits on another's
// client. Work that needs several times its input for a moment, such as parsing
// and encoding, waits for a Turn instead.
package membudget

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/baton-serving/baton/internal/request"
)

const (
	// Default is the default of --max-request-memory.
	Default = 256 << 20
	// Least is its smallest value.
	Least = 4 << 20

	// A claim of up to smallBytes may use the quarter that larger ones must leave.
	smallBytes = 1 << 20
	// Work on up to briefBytes is over within a time slice, and takes no turn.
	briefBytes = 64 << 10
	// workFactor is the most memory that work takes for a byte of its input.
	workFactor = 64
)

// Budget is one server's. It is safe for concurrent use.
type Budget struct {
	limit int
	turns *semaphore.Weighted

	mu   sync.Mutex
	used int
}

// New returns a budget of limit bytes.
func New(limit int) *Budget {
	return &Budget{limit: limit, turns: semaphore.NewWeighted(int64(limit / workFactor))}
}

// Used returns the bytes that are claimed.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// MaxReply is the limit on a reply that is sent whole.
func (b *Budget) MaxReply() int { return b.limit / 4 }

func (b *Budget) maxLarge() int { return b.limit / 4 * 3 }

// Turn waits until there is room to work on size bytes. The largest work runs alone.
// The work must not wait for a client, and done is called once.
func (b *Budget) Turn(ctx context.Context, size int) (done func(), err error) {
	if size <= briefBytes {
		return func() {}, nil
	}
	weight := int64(min(size, b.limit/workFactor))
	if b.turns.Acquire(ctx, weight) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { b.turns.Release(weight) }, nil
}

// Claim is one request's share. One goroutine uses it at a time.
type Claim struct {
	budget *Budget
	size   int
}

// Claim returns an empty claim.
func (b *Budget) Claim() *Claim { return &Claim{budget: b} }

// Grow adds size bytes. The error is an overload, or the client's fault if the
// claim could never fit.
func (c *Claim) Grow(size int) error {
	b, wanted := c.budget, c.size+size
	room := b.limit
	if wanted > smallBytes {
		room = b.maxLarge()
	}
	if wanted > room {
		return request.Invalid("", "the request needs %d MiB for its body, choices and reply; the limit is %d, "+
			"which is three quarters of --max-request-memory", (wanted-1)>>20+1, room>>20)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+size > room {
		return request.Errorf(request.KindOverloaded, "the requests in flight take %d MiB, and leave no room for this one (--max-request-memory)", b.used>>20)
	}
	b.used += size
	c.size = wanted
	return nil
}

// Resize makes the claim size bytes. It fails only if that is more, as Grow does.
func (c *Claim) Resize(size int) error {
	if size > c.size {
		return c.Grow(size - c.size)
	}
	c.shrinkTo(size)
	return nil
}

// Release empties the claim.
func (c *Claim) Release() { c.shrinkTo(0) }

func (c *Claim) shrinkTo(size int) {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.budget.used -= c.size - size
	c.size = size
}

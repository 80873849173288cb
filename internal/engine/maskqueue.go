package engine

import (
	"errors"
	"runtime"
)

var errJobEnded = errors.New("the request has ended")

// A maskQueue admits as many guides at once as its capacity, in order of arrival.
type maskQueue chan struct{}

// maskQueues bound the cores and the memory that grammars take. They are apart so that
// a crowd of new or costly schemas waits for its own kind, and ordinary streams go on.
type maskQueues struct {
	// opening is for all work up to a new request's first mask, whose cost is unknown.
	opening, ordinary, costly maskQueue
}

func newMaskQueues() maskQueues {
	share := func(divisor int) maskQueue { return make(maskQueue, max(1, runtime.GOMAXPROCS(0)/divisor)) }
	return maskQueues{opening: share(4), ordinary: share(2), costly: share(4)}
}

// turn is one goroutine's place in at most one mask queue.
type turn struct {
	// ended is closed when the work is no longer wanted.
	ended <-chan struct{}
	held  maskQueue
}

// take waits for a place in wanted, unless the turn has one there.
func (t *turn) take(wanted maskQueue) error {
	select {
	case <-t.ended:
		return errJobEnded
	default:
	}
	if t.held == wanted {
		return nil
	}
	t.leave()
	select {
	case wanted <- struct{}{}:
		t.held = wanted
		return nil
	case <-t.ended:
		return errJobEnded
	}
}

func (t *turn) leave() {
	if t.held != nil {
		<-t.held
		t.held = nil
	}
}

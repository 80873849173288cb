package simulate

import (
	"container/heap"
	"context"
	"math"
	"time"
)

const never = time.Duration(math.MaxInt64)

type event struct {
	at time.Duration
	// order keeps events of one instant in the order that they were set.
	order uint64
	run   func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || (e[i].at == e[j].at && e[i].order < e[j].order)
}
func (e *events) Push(next any) { *e = append(*e, next.(*event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

// clock jumps from one event to the next.
type clock struct {
	now     time.Duration
	pending events
	set     uint64
}

func (c *clock) at(when time.Duration, run func()) {
	c.set++
	heap.Push(&c.pending, &event{when, c.set, run})
}

func (c *clock) runUntil(ctx context.Context, end time.Duration) error {
	for len(c.pending) > 0 && c.pending[0].at <= end && ctx.Err() == nil {
		next := heap.Pop(&c.pending).(*event)
		c.now = next.at
		next.run()
	}
	return ctx.Err()
}

func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

package routing

import (
	"slices"
	"time"
)

const (
	// lopsidedShare is how much of a window must call for the same move.
	lopsidedShare = 0.8
	// cooldownWindows follow any change of roles, so that its effect shows before the next.
	cooldownWindows = 2
	// A decode side idles if, with one worker fewer, it would use under half of
	// its KV and have under idleStreams streams on each worker.
	idleStreams = 16
)

// Balancer moves a worker to the side that queues from the side that idles. It
// never takes a side's last worker, and leaves those of both roles or none alone.
type Balancer struct {
	// Window is how long the fleet must be lopsided.
	Window time.Duration

	prefills, decodes                  int
	opens                              time.Time
	samples, wantsPrefill, wantsDecode int
}

// Observe takes one of many evenly spaced readings, and returns the worker that
// should take the other role, or None. It names the last of a side, so that
// proxies which list workers in the same order ask for the same move.
func (b *Balancer) Observe(now time.Time, workers []*Worker) int {
	prefills, decodes := side(workers, true), side(workers, false)
	if len(prefills) != b.prefills || len(decodes) != b.decodes {
		cooldown := cooldownWindows * b.Window
		if b.opens.IsZero() {
			cooldown = 0
		}
		*b = Balancer{Window: b.Window, prefills: len(prefills), decodes: len(decodes), opens: now.Add(cooldown)}
	}
	if now.Before(b.opens) || len(prefills) == 0 || len(decodes) == 0 {
		return None
	}
	b.samples++
	if prefillQueues(prefills) && decodeIdles(decodes) {
		b.wantsPrefill++
	}
	if decodeQueues(decodes) && prefillIdles(prefills) {
		b.wantsDecode++
	}
	if now.Sub(b.opens) < b.Window {
		return None
	}
	donor, enough := None, lopsidedShare*float64(b.samples)
	switch {
	case float64(b.wantsPrefill) >= enough:
		donor = slices.Index(workers, decodes[len(decodes)-1])
	case float64(b.wantsDecode) >= enough:
		donor = slices.Index(workers, prefills[len(prefills)-1])
	}
	b.opens, b.samples, b.wantsPrefill, b.wantsDecode = now, 0, 0, 0
	return donor
}

func side(workers []*Worker, exports bool) []*Worker {
	return slices.DeleteFunc(slices.Clone(workers), func(w *Worker) bool { return w.Exports != exports || w.Imports == exports })
}

// prefillQueues asks for computing too: prefill also queues when decode takes no KV.
func prefillQueues(workers []*Worker) bool {
	return !slices.ContainsFunc(workers, func(w *Worker) bool { return w.Load.Running == 0 || w.Load.Queued == 0 })
}

func prefillIdles(workers []*Worker) bool {
	return len(workers) > 1 && slices.ContainsFunc(workers, func(w *Worker) bool { return w.Load.Running == 0 })
}

func decodeQueues(workers []*Worker) bool {
	return slices.ContainsFunc(workers, func(w *Worker) bool { return w.Load.Queued > 0 })
}

func decodeIdles(workers []*Worker) bool {
	streams, held, pool, left := 0, 0, 0, len(workers)-1
	for _, w := range workers {
		streams += w.Load.Running
		pool += w.PoolTokens
		held += w.Load.HeldTokens
	}
	return left > 0 && !decodeQueues(workers) && streams < idleStreams*left && 2*held < pool-workers[left].PoolTokens
}

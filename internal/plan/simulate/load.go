package simulate

import (
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	prompt "github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/routing"
)

// loadSlack is how much longer than computing an engine lets a load take.
const loadSlack = 50 * time.Millisecond

// loads is where a leg may get more of its prefix: from its worker's tiers, and then from each lender.
type loads struct {
	triedTiers bool
	lenders    []routing.Lender
	// lender fills the leg's segment. It is nil for the tiers.
	lender *worker
}

// planLoad picks the next source that has more of a prefix, and is not slower than computing it.
func (w *worker) planLoad(seq *scheduler.Sequence, names []blockname.Name, first int) int {
	l := &w.legs[seq].loads
	pays := func(end int, wait time.Duration) bool {
		var step costmodel.Step
		step.Add(first*defaults.BlockSize, end*defaults.BlockSize, false)
		return end > first && wait <= duration(w.seconds(step))+loadSlack
	}
	if !l.triedTiers {
		l.triedTiers, l.lender = true, nil
		end := w.scheduler.Reach(names, first, w.inTiers)
		if pays(end, w.readWait(w.withSnapshot(names[first:end]))) {
			return end
		}
	}
	for len(l.lenders) > 0 {
		end := min(len(names), l.lenders[0].Tokens/defaults.BlockSize)
		l.lender, l.lenders = w.cluster.workers[l.lenders[0].Index], l.lenders[1:]
		tokens := (end - first) * defaults.BlockSize
		if pays(end, w.fetchOverhead(tokens)+w.receiveWait(l.lender, tokens)) {
			return end
		}
	}
	return first
}

// withSnapshot adds to the names of some runs those of the recurrent state after the last.
func (w *worker) withSnapshot(runs []blockname.Name) []blockname.Name {
	names := slices.Clip(runs)
	for index := 0; len(runs) > 0 && index < w.hardware.StateTokens/defaults.BlockSize; index++ {
		names = append(names, blockname.Block{Prefix: runs[len(runs)-1], Group: stateGroup, Index: index}.Name())
	}
	return names
}

// readWait is how long reading blocks from the tiers would take, behind the reads that are under way.
func (w *worker) readWait(names []blockname.Name) (wait time.Duration) {
	for i, took := range w.readTimes(names) {
		if took > 0 {
			wait = max(wait, w.tiers[i].reads.wait(w.cluster.now, took))
		}
	}
	return wait
}

// read books those reads, and returns when they will have ended.
func (w *worker) read(names []blockname.Name) time.Duration {
	end := w.cluster.now
	for i, took := range w.readTimes(names) {
		if took > 0 {
			end = max(end, w.tiers[i].reads.book(w.cluster.now, took))
		}
	}
	return end
}

// readTimes has one for each of the worker's tiers.
func (w *worker) readTimes(names []blockname.Name) []time.Duration {
	times := make([]time.Duration, len(w.tiers))
	for i, t := range w.tiers {
		for _, name := range names {
			if w.tierOf(name) == t {
				times[i] += duration(t.secondsPerBlock)
			}
		}
	}
	return times
}

// fetchOverhead is what a fetch takes beside the link. A measured hand-off hides most of its
// copying behind the prompt, so where no link stands for the copy, host memory does.
func (w *worker) fetchOverhead(tokens int) time.Duration {
	h := &w.hardware
	seconds := h.HandOff.At(float64(tokens))
	if h.LinkBytesPerSecond == 0 {
		seconds += w.transferBytes(tokens) / (h.Reuse.Host.ReadGBps * 1e9)
	}
	return duration(seconds)
}

func (l *leg) startLoad() {
	w, segment, began := l.worker, l.seq.Segment, l.worker.cluster.now
	end := func(got prompt.PromptSources) {
		w.post(func() {
			w.cluster.loads++
			w.cluster.loading += (w.cluster.now - began).Seconds()
			w.scheduler.Loaded(l.seq, got)
			if l.seq.Phase != scheduler.Queued {
				l.admitted()
			}
		})
	}
	if lender := l.loads.lender; lender != nil {
		lender.post(func() { lender.lend(w, segment, end) })
		return
	}
	var got prompt.PromptSources
	names := segment.Names[segment.First:]
	for _, name := range names {
		if t := w.tierOf(name); t != nil && t.medium == blockname.Disk {
			got.Disk += defaults.BlockSize
		} else {
			got.Host += defaults.BlockSize
		}
	}
	w.cluster.at(w.read(w.withSnapshot(names)), func() { end(got) })
}

// lend sends a peer as much of a segment as the worker still has, and has room to read from its tiers.
func (w *worker) lend(to *worker, wanted *scheduler.Segment, end func(prompt.PromptSources)) {
	lent, missing := w.scheduler.Lend(wanted.Names, wanted.First, w.inTiers)
	if lent == nil {
		end(prompt.PromptSources{})
		return
	}
	names := make([]blockname.Name, len(missing))
	for i, part := range missing {
		names[i] = part.Name()
	}
	c, tokens := w.cluster, (len(lent.Names)-lent.First)*defaults.BlockSize
	c.at(w.read(names), func() {
		c.at(to.receive(w, tokens)+to.fetchOverhead(tokens), func() {
			w.post(func() { w.scheduler.Return(lent, 0) })
			end(prompt.PromptSources{Peer: tokens})
		})
	})
}

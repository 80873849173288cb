package cuda

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/baton-serving/baton/internal/nvidia/driver"
)

const (
	// maxGraphs is more than one model needs. Beyond it the longest unused one goes.
	maxGraphs = 128
	// After a capture fails, so many steps with no graph pass before the next try. The
	// number doubles with each failure in a row, since a capture costs several steps' time.
	firstCapturePause, maxCapturePause = 16, 1 << 14
)

// graphRows rounds a step up to one of a few sizes, so that few graphs serve all.
func graphRows(rows int) int {
	const evenStep = 64
	if rows <= evenStep {
		return 1 << bits.Len(uint(rows-1))
	}
	return roundUp(rows, evenStep)
}

// graphs replays lists of work that it has seen before. Tokens, lengths, block tables and
// the sequence that a row belongs to are device data, so steps of one size give the same list;
// and as the whole list is the key, a graph can never be stale.
type graphs struct {
	// known has the most recently used first.
	known    []knownGraph
	disabled bool
	// pause is the length of the latest pause, and paused what is left of it.
	pause, paused int
}

type knownGraph struct {
	work  []work
	graph *driver.Graph
}

func (g *graphs) run(on *gpu, stream *driver.Stream, all []work) error {
	for i, known := range g.known {
		if slices.Equal(known.work, all) {
			copy(g.known[1:], g.known[:i])
			g.known[0] = known
			return stream.LaunchGraph(known.graph)
		}
	}
	if g.paused > 0 {
		g.paused--
		return enqueueAll(stream, all)
	}
	if len(g.known) == maxGraphs {
		if err := g.known[maxGraphs-1].graph.Close(); err != nil {
			return err
		}
		g.known = g.known[:maxGraphs-1]
	}
	graph, err := stream.Capture(func() error { return enqueueAll(stream, all) })
	if err != nil {
		g.pause = min(max(2*g.pause, firstCapturePause), maxCapturePause)
		g.paused = g.pause
		on.fallbacks.graphCapture.Add(1)
		on.Log.Warn("a CUDA graph could not be captured, so its kernels are launched one by one", "retry_after_steps", g.pause, "cause", err)
		return enqueueAll(stream, all)
	}
	g.pause = 0
	g.known = slices.Insert(g.known, 0, knownGraph{slices.Clone(all), graph})
	return stream.LaunchGraph(graph)
}

func (g *graphs) Close() (err error) {
	for _, known := range g.known {
		err = errors.Join(err, known.graph.Close())
	}
	g.known = nil
	return err
}

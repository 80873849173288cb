// Package costmodel owns what the planner believes of a model on a device: how long
// a step and a hand-off take, and how much KV fits. It is fitted to a calibration's
// samples, or worked out from a GPU's data sheet. Times are in seconds.
package costmodel

import (
	"fmt"

	"github.com/baton-serving/baton/internal/device"
)

// Sizes returns the hardware of a worker of so many ranks, or says why there can be none.
type Sizes func(ranks int) (Hardware, error)

// WithLink puts each device on a link of so many gigabits a second.
func (s Sizes) WithLink(gbps float64) Sizes {
	return func(ranks int) (Hardware, error) {
		h, err := s(ranks)
		h.LinkBytesPerSecond = gbps * 1e9 / 8 * linkShare
		return h, err
	}
}

// Only returns sizes of which h is the only one.
func (h Hardware) Only() Sizes {
	return func(ranks int) (Hardware, error) {
		if ranks != h.Ranks {
			return Hardware{}, fmt.Errorf("the costs were measured at tensor-parallel size %d, and say nothing of size %d", h.Ranks, ranks)
		}
		return h, nil
	}
}

// Hardware is a worker of one model, on Ranks devices of one kind.
type Hardware struct {
	Model, Description string
	Ranks              int
	// Estimated says that nothing here was measured.
	Estimated bool

	MaxModelLen, PoolTokens int
	// KVBytesPerToken is what a link carries and a tier stores, so it counts each KV head once.
	KVBytesPerToken float64
	// StateTokens is the size of a sequence's recurrent state, as the whole blocks of tokens whose KV is as large.
	StateTokens int
	// LinkBytesPerSecond is each device's link. 0 leaves only the cost of HandOff.
	LinkBytesPerSecond float64

	// WorkersPerHost share memory bandwidth, and cores with proxy and client. A worker
	// has the costs Alone while the others idle, and Crowded while all of them work.
	WorkersPerHost int
	Alone, Crowded Costs
	// HandOff is what a hand-off adds to the second token, by the tokens that move.
	HandOff     Curve
	Reuse       Reuse
	Speculation Speculation
}

// Costs are the times of one worker.
type Costs struct {
	// Prompt is a step of n tokens that samples one, and Streams a step that samples
	// each of its n. Both leave out attention, and include delivering what is sampled.
	Prompt, Streams Curve
	// PerContextToken is for reading one token's KV, and PerPair for each further
	// token of a chunk that attends to it.
	PerContextToken, PerPair float64
	// PerRequest is the way from client to engine and back.
	PerRequest float64
	// eagerLaunch is the least time of a step that is no CUDA graph. Only an estimate has one.
	eagerLaunch float64
}

// Step is the size of a step.
type Step struct {
	Tokens, Samples int
	Context, Pairs  float64
	// Eager is set if one of its sequences rules out a CUDA graph.
	Eager bool
}

// Add takes in a chunk of one sequence.
func (s *Step) Add(start, end int, samples bool) {
	s.Tokens += end - start
	s.Eager = s.Eager || end-start > device.MaxGraphTokens
	s.Context += float64(end)
	s.Pairs += float64(end-start-1) * float64(start+end) / 2
	if samples {
		s.Samples++
	}
}

// Seconds is how long a step takes.
func (c *Costs) Seconds(s Step) float64 {
	samples := float64(max(1, s.Samples))
	others := c.Prompt.At(float64(s.Tokens)) - c.Prompt.At(samples)
	seconds := c.Streams.At(samples) + others + c.attention(s)
	if s.Eager || s.Tokens > device.MaxGraphRows {
		return max(seconds, c.eagerLaunch)
	}
	return seconds
}

func (c *Costs) attention(s Step) float64 { return c.PerContextToken*s.Context + c.PerPair*s.Pairs }

// Point is a time for a size.
type Point struct{ Size, Seconds float64 }

// Curve is at least one point, rising in size and never falling in time.
type Curve []Point

// At interpolates. Beyond the end it goes on at the slope of the last two segments,
// which is steadier than that of one.
func (c Curve) At(size float64) float64 {
	if size <= c[0].Size || len(c) == 1 {
		return c[0].Seconds
	}
	from, to := c[max(0, len(c)-3)], c[len(c)-1]
	for i := 1; i < len(c); i++ {
		if size <= c[i].Size {
			from, to = c[i-1], c[i]
			break
		}
	}
	return from.Seconds + (to.Seconds-from.Seconds)*(size-from.Size)/(to.Size-from.Size)
}

package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// minRate and minBurstiness keep due times within a Duration, and gaps above zero.
const (
	minRate       = 1e-3
	minBurstiness = 0.01
)

// Arrivals says when conversations start.
type Arrivals struct {
	// Rate is their mean number each second. With +Inf all are due at once, but a
	// trace keeps its own times.
	Rate float64
	// Burstiness is the shape of the gamma distribution of gaps: 1 is a Poisson
	// process, less is burstier, and +Inf is even.
	Burstiness float64
	Seed       uint64
}

// Validate names the flag that is out of range.
func (a Arrivals) Validate() error {
	if !(a.Rate >= minRate) {
		return fmt.Errorf("--request-rate must be inf or at least %v, got %v", minRate, a.Rate)
	}
	if !(a.Burstiness >= minBurstiness) {
		return fmt.Errorf("--burstiness must be inf or at least %v, got %v", minBurstiness, a.Burstiness)
	}
	return nil
}

// Paced returns the workload with new due times. The last of n is due at n/Rate
// whatever the seed, so the offered load is exact. A trace keeps its bursts, and
// is stretched or squeezed.
func (w Workload) Paced(a Arrivals) Workload {
	if w.Timed && math.IsInf(a.Rate, 1) {
		return w
	}
	w.Conversations = slices.Clone(w.Conversations)
	// Times that are all alike have no bursts to keep.
	w.Timed = w.Timed && slices.ContainsFunc(w.Conversations, func(c Conversation) bool { return c.Due > 0 })
	random, times, last := rand.New(rand.NewPCG(a.Seed, 2)), make([]float64, len(w.Conversations)), 0.0
	for i, conversation := range w.Conversations {
		if w.Timed {
			last = conversation.Due.Seconds()
		} else {
			last += gamma(random, a.Burstiness)
		}
		times[i] = last
	}
	scale := 0.0
	if last > 0 {
		scale = float64(len(times)) / a.Rate / last
	}
	for i, at := range times {
		w.Conversations[i].Due = time.Duration(math.Round(at * scale * float64(time.Second)))
	}
	return w
}

// gamma draws by Marsaglia and Tsang's method, at an arbitrary scale.
func gamma(random *rand.Rand, shape float64) float64 {
	if math.IsInf(shape, 1) {
		return 1
	}
	if shape < 1 {
		return gamma(random, shape+1) * math.Pow(random.Float64(), 1/shape)
	}
	for d := shape - 1.0/3; ; {
		x := random.NormFloat64()
		v := math.Pow(1+x/math.Sqrt(9*d), 3)
		if v > 0 && math.Log(random.Float64()) < x*x/2+d*(1-v+math.Log(v)) {
			return d * v
		}
	}
}

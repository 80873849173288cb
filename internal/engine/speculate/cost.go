package speculate

import (
	"math"
	"math/bits"
	"slices"
)

const (
	// baselineSteps is the most steps between two that have no drafts. The others are
	// timed against those, so that longer contexts or a busier host do not pass for the cost of drafts.
	baselineSteps = 32
	// timingMemory is about the number of samples that a timing reflects. Under fewSamples, one bad one decides it.
	timingMemory, fewSamples = 8, 2.5
	// keptPerStep halves a timing's weight in 1,000 steps that do not measure it.
	keptPerStep = 0.9993
	// caution raises what drafts are believed to add to a step. Near break-even, the number
	// that looks best is mostly the one whose cost was underestimated.
	caution = 1.08
	// Beyond the most drafts that have been tried, one is taken to cost untriedShare of what
	// others did, and at least untriedRowCost of a stream's row.
	untriedShare, untriedRowCost = 0.75, 0.05
)

// timing follows a measured time. Disturbances only ever add time, so it falls sooner than it rises.
type timing struct{ value, weight float64 }

func (t *timing) add(sample float64) {
	t.weight = min(t.weight+1, timingMemory)
	gain := 1 / t.weight
	if sample < t.value {
		gain = max(gain, 0.5)
	} else if t.value > 0 {
		sample = min(sample, 2*t.value)
	}
	t.value += gain * (sample - t.value)
}

// trust is the share of a cost that is believed. A cost that was seldom or long ago
// measured seems lower than it was, so that it is tried again once it might pay.
func (t timing) trust() float64 { return max(0, 1-0.25/(t.weight*t.weight)) }

// bucket is n up to exactBuckets, and has four values for each doubling after that.
func bucket(n int) int {
	if n <= exactBuckets {
		return n
	}
	shift := bits.Len(uint(n-1)) - 3
	return 5 + 4*shift + (n-1)>>shift
}

// buckets is bucket(MaxRows) + 1.
const exactBuckets, buckets = 16, 33

// costs is what steps take on this worker. Nothing is assumed of their shape: a kernel's
// tiles make some numbers of rows cheap, and on a GPU the first draft costs the overlap of steps.
type costs struct {
	steps     int
	byStreams [buckets]batchCosts
}

// batchCosts is for one bucket of the number of streams.
type batchCosts struct {
	// plain is the seconds of a step without drafts, last measured at this step and context.
	plain         timing
	step, context int
	// drafted is the time of a step with drafts, by their bucket, and draftStep that of a
	// step of the draft model. Both are in units of plain.
	drafted   [buckets]draftedCost
	draftStep timing
}

type draftedCost struct {
	timing
	// drafts is the number that the timing stands for, which may lie anywhere in the bucket.
	drafts float64
}

func (c *costs) of(streams int) *batchCosts { return &c.byStreams[bucket(streams)] }

// hasBaseline reports whether b.plain is what a step of these streams would take now. One sample may be a cold start.
func (c *costs) hasBaseline(b *batchCosts, streams, context int) bool {
	return b.plain.weight >= 2 && b.plain.value > 0 && c.steps-b.step < baselineSteps && b.resembles(streams, context)
}

func (b *batchCosts) resembles(streams, context int) bool {
	return math.Abs(float64(context-b.context)) <= float64(b.context/4+256*streams)
}

func (c *costs) observe(step Step) {
	if step.Streams >= MaxRows {
		return
	}
	b, seconds := c.of(step.Streams), step.Took.Seconds()
	if step.Drafts > 0 {
		cost := &b.drafted[bucket(step.Drafts)]
		// Drafts cannot cost much more than as many streams would, even with a GPU's fixed price.
		cost.add(min(max(seconds/b.plain.value, 1), 3+float64(step.Drafts)/float64(step.Streams)))
		cost.drafts += (float64(step.Drafts) - cost.drafts) / cost.weight
	} else {
		if c.steps-b.step > timingMemory*baselineSteps || !b.resembles(step.Streams, step.Context) {
			b.plain = timing{}
		}
		b.plain.add(seconds)
		b.step, b.context = c.steps+1, step.Context
	}
	c.steps++
	b.draftStep.weight *= keptPerStep
	for i := range b.drafted {
		b.drafted[i].weight *= keptPerStep
	}
}

// point is the believed cost of so many drafts.
type point struct{ drafts, cost float64 }

// points lists what has been measured, in order, from the step without drafts on. More drafts are
// seldom cheaper, so a cost with few samples that says so is put down to a disturbance.
func (b *batchCosts) points() []point {
	var points []point
	ceiling := math.Inf(1)
	for _, measured := range slices.Backward(b.drafted[:]) {
		if trust := measured.trust(); trust > 0 {
			cost := 1 + caution*trust*(measured.value-1)
			ceiling = min(ceiling, cost)
			if measured.weight < fewSamples {
				cost = ceiling
			}
			points = append(points, point{measured.drafts, cost})
		}
	}
	points = append(points, point{0, 1})
	slices.Reverse(points)
	return points
}

// curve returns the time of a step with 0 to most drafts, by straight lines between the points. It is
// hopeful of what has not been tried, and so ends at twice the last point, where a mistake is still cheap.
func (b *batchCosts) curve(streams, most int) []float64 {
	points := b.points()
	last, slope := points[len(points)-1], untriedRowCost/float64(streams)
	// The first point's cost may be mostly a fixed price.
	if len(points) > 2 {
		slope = max(slope, untriedShare*(last.cost-points[1].cost)/(last.drafts-points[1].drafts))
	}
	end := max(2*last.drafts, exactBuckets, float64(streams))
	points = append(points, point{end, last.cost + slope*(end-last.drafts)})
	curve := []float64{1}
	for drafts := 1.0; drafts <= min(float64(most), end); drafts++ {
		for points[1].drafts < drafts {
			points = points[1:]
		}
		from, to := points[0], points[1]
		share := (drafts - from.drafts) / (to.drafts - from.drafts)
		// Costs rise in stairs, and this number may be on the lower one.
		if share < 1 && drafts <= exactBuckets && to.cost > from.cost {
			share *= share
		}
		curve = append(curve, from.cost+share*(to.cost-from.cost))
	}
	return curve
}

package speculate

import (
	"math"
	"math/bits"
)

const (
	// baselineSteps is the most steps between two that have no drafts. The others are
	// timed against those, so that longer contexts or a busier host do not pass for the cost of drafts.
	baselineSteps = 32
	// timingMemory is about the number of samples that a timing reflects.
	timingMemory = 8
	// keptPerStep halves a timing's weight in 1,000 steps that do not measure it.
	keptPerStep = 0.9993
	// Beyond the most drafts that have been tried, one is taken to cost untriedShare of what
	// others did, and at least untriedRowCost of a stream's row. A step may always try firstDrafts.
	untriedShare, untriedRowCost, firstDrafts = 0.75, 0.05, 16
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

// bucket is n up to 16, and has four values for each doubling after that.
func bucket(n int) int {
	if n <= 16 {
		return n
	}
	shift := bits.Len(uint(n-1)) - 3
	return 5 + 4*shift + (n-1)>>shift
}

// buckets is bucket(MaxRows) + 1.
const buckets = 33

// costs is what steps take on this worker. Nothing is assumed of their shape: a kernel's
// tiles make some numbers of rows cheap, and on a GPU the first draft costs a graph and an overlap.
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

// curve returns the time of a step with 0 to most drafts. It joins the measured points by straight
// lines. Beyond the last it is hopeful, and so ends at twice that number, where a mistake is still cheap.
func (b *batchCosts) curve(streams, most int) []float64 {
	curve := make([]float64, 1, most+1)
	curve[0] = 1
	fromDrafts, fromCost, untried := 0.0, 1.0, untriedRowCost/float64(streams)
	var first struct{ drafts, cost float64 }
	extend := func(toDrafts, slope float64) {
		for drafts := len(curve); drafts <= most && float64(drafts) <= toDrafts; drafts++ {
			curve = append(curve, fromCost+slope*(float64(drafts)-fromDrafts))
		}
	}
	for _, point := range b.drafted {
		if trust := point.trust(); trust > 0 {
			cost := 1 + trust*(point.value-1)
			extend(point.drafts, (cost-fromCost)/(point.drafts-fromDrafts))
			if first.drafts == 0 {
				first.drafts, first.cost = point.drafts, cost
			} else { // the first point's cost may be mostly a fixed price
				untried = max(untriedRowCost/float64(streams), (cost-first.cost)/(point.drafts-first.drafts)*untriedShare)
			}
			fromDrafts, fromCost = point.drafts, cost
		}
	}
	extend(max(2*fromDrafts, firstDrafts, float64(streams)), untried)
	return curve
}

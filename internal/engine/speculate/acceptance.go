package speculate

const (
	// classes is the number of kinds of guess that a drafter may tell apart.
	classes = 8
	// A request's own record soon outweighs the worker's, and follows its text from passage to passage.
	requestMemory, workerMemory = 48, 1024
	workerWeight, priorWeight   = 8, 2
)

// tally counts guesses, the older ones for less.
type tally struct{ hits, tries float64 }

func (t *tally) add(hit bool, memory float64) {
	t.fade(1 - 1/memory)
	t.tries++
	if hit {
		t.hits++
	}
}

func (t *tally) fade(kept float64) { t.hits, t.tries = t.hits*kept, t.tries*kept }

// rate counts prior as so many tries.
func (t tally) rate(prior, weight float64) float64 {
	return (t.hits + prior*weight) / (t.tries + weight)
}

// acceptance is how often each class of guess was right, for a request or for a whole worker.
type acceptance [classes]tally

// score is for the worker's record, and adds to the stream's too.
func (a *acceptance) score(s *Stream, class int, hit bool) {
	a[class].add(hit, workerMemory)
	s.acceptance[class].add(hit, requestMemory)
}

// chance is for the worker's record. prior is what to expect before anything has been scored.
func (a *acceptance) chance(s *Stream, class int, prior float64) float64 {
	return s.acceptance[class].rate(a[class].rate(prior, priorWeight), workerWeight)
}

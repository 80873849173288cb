package kvindex

import (
	"slices"

	"github.com/baton-serving/baton/internal/blockname"
)

// A prompt is hashed and looked up so many runs at a time, so that little is hashed
// beyond what anyone holds. The first batch is short, as many prompts are new.
const (
	firstBatch  = 4
	lookupBatch = 64
)

// Match is the longest start of a prompt from which a worker could go on.
type Match struct {
	// Tokens is its length. Host and Disk are the parts that are not in the pool.
	Tokens, Host, Disk int32
	// Stateless is set for a recurrent model. It counts the tokens whose blocks are in the pool with or
	// without a snapshot. An import can use those, since the hand-off brings a state.
	Stateless int32
}

// Matches is the result of a lookup. The zero value has none.
type Matches struct{ byHolder []Match }

// Of returns the match of a holder, which may be nil.
func (m Matches) Of(h *Holder) Match {
	if h == nil || h.number >= len(m.byHolder) {
		return Match{}
	}
	return m.byHolder[h.number]
}

// Lookup finds what each worker of a model holds of tokens under a cache salt.
func (x *Index) Lookup(fingerprint [32]byte, salt string, tokens []int32) Matches {
	x.mu.RLock()
	layouts, holders := x.layouts, len(x.holders)
	x.mu.RUnlock()
	found := make([]Match, holders)
	for _, layout := range layouts {
		if layout.Fingerprint == fingerprint {
			w := walk{Index: x, layout: layout, found: found, stretches: make([]stretch, holders*len(layout.Windows))}
			w.recurrent = slices.Contains(layout.Windows, blockname.StateWindow)
			w.follow(blockname.Root(fingerprint, salt), tokens)
		}
	}
	return Matches{found}
}

// walk goes along a prompt's runs of BlockSize tokens.
type walk struct {
	*Index
	layout    *Layout
	recurrent bool
	found     []Match
	// stretches is [holder][window].
	stretches []stretch
	// done counts the runs that are accounted for.
	done int32
}

// stretch is the latest runs that a holder has with no gap, and how many of them are in each medium.
type stretch struct {
	start, end int32
	in         [blockname.Media]int32
}

// holding has the set of holders of a run, for each window.
type holding [maxWindows]setID

func (w *walk) follow(name blockname.Name, tokens []int32) {
	var keys [lookupBatch]blockname.Key
	size := w.layout.BlockSize
	for run, batch := 0, firstBatch; len(tokens) >= size; batch = lookupBatch {
		count := min(batch, len(tokens)/size)
		for i := range count {
			name, tokens = name.Extend(tokens[:size]), tokens[size:]
			keys[i] = name.Key()
		}
		if !w.visit(run, keys[:count]) {
			return
		}
		run += count
	}
}

// visit accounts for the runs from first on, and reports whether later ones could matter.
func (w *walk) visit(first int, keys []blockname.Key) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	// Fetching all before using any lets the cache misses overlap.
	var holdings [lookupBatch]holding
	var ends [lookupBatch]int32
	kept := 0
	for i, key := range keys {
		if t := w.tableOf(key); t.keeps(key) {
			for j, window := range w.layout.Windows {
				holdings[kept][j] = t.get(key.Within(window))
			}
			ends[kept] = int32(first + i + 1)
			kept++
		}
	}
	for i := range kept {
		if i+1 < kept && holdings[i+1] == holdings[i] {
			continue
		}
		if !w.extend(&holdings[i], ends[i]) && w.layout.Windows[0] == 0 {
			return false
		}
	}
	return true
}

// extend accounts for the runs up to end, which all have the same holders. It reports
// whether anyone has all the runs so far in the first window.
func (w *walk) extend(sets *holding, end int32) (unbroken bool) {
	windows, size := len(w.layout.Windows), int32(w.layout.BlockSize)
	// The first window comes last, so that the others are up to date when a match is judged.
	for j := windows - 1; j >= 0; j-- {
		for _, m := range w.sets.all[sets[j]].members {
			if m.holder() >= len(w.found) {
				break // it has opened since the lookup began
			}
			own := w.stretches[m.holder()*windows:][:windows]
			s := &own[j]
			if s.end != w.done {
				*s = stretch{start: w.done}
			}
			s.end = end
			s.in[m.medium()] += end - w.done
			if j > 0 {
				continue
			}
			unbroken = unbroken || s.start == 0
			found := &w.found[m.holder()]
			if w.recurrent && s.start == 0 {
				found.Stateless = s.in[blockname.Pool] * size
			}
			if w.canResume(own, end) {
				found.Tokens, found.Host, found.Disk = end*size, s.in[blockname.Host]*size, s.in[blockname.Disk]*size
			}
		}
	}
	w.done = end
	return unbroken
}

// canResume reports whether a holder has all that the token after end runs reads.
func (w *walk) canResume(own []stretch, end int32) bool {
	for j, window := range w.layout.Windows {
		first := 0
		if window > 0 {
			first = max(0, int(end)*w.layout.BlockSize+1-window) / w.layout.BlockSize
		}
		if own[j].end != end || int(own[j].start) > first {
			return false
		}
	}
	return true
}

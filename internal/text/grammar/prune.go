package grammar

import "slices"

// prune removes every edge that leads to a dead end, and marks the rules that match some text.
func (b *builder) prune() {
	b.removeDeadEnds()
	for b.omitEmptied() || b.limitSets() {
		b.removeDeadEnds()
	}
}

// removeDeadEnds finds the rules that are productive: those that can end by calling
// only rules that are, so recursion with no way out never becomes so.
func (b *builder) removeDeadEnds() {
	callers := map[*rule][]*rule{}
	for _, r := range b.rules {
		r.productive = false
		for _, s := range r.states {
			for _, e := range s.edges {
				if known := callers[e.call]; e.call != nil && (known == nil || known[len(known)-1] != r) {
					callers[e.call] = append(known, r)
				}
			}
		}
	}

	// Later rules are mostly called by earlier ones, so few are measured twice.
	queue := slices.Clone(b.rules)
	slices.Reverse(queue)
	measured := map[*rule]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		r := queue[0]
		b.measure(r)
		measured[r] = true
		if r.productive || r.needed(r.start(), 0) > r.count.max {
			continue
		}
		r.productive = true
		for _, caller := range callers[r] {
			if measured[caller] {
				measured[caller] = false
				queue = append(queue, caller)
			}
		}
	}

	for _, r := range b.rules {
		for _, s := range r.states {
			s.edges = slices.DeleteFunc(s.edges, func(e edge) bool {
				return !e.usable() || r.needed(e.to, r.count.min) == unreachable
			})
		}
		if r.count == anyCount && !r.set {
			r.need = nil
		}
	}
}

func (e *edge) usable() bool { return e.call == nil || e.call.productive }

// measure fills r.need, using only calls to productive rules.
func (b *builder) measure(r *rule) {
	b.path = r.path
	size := len(r.states)
	b.spend(size * (r.count.min + 1))
	if r.need == nil {
		b.grow(size * r.count.min / 16)
	}
	type arrival struct {
		from   int
		counts bool
	}
	arrivals := make([][]arrival, size)
	for _, s := range r.states {
		b.spend(len(s.edges))
		for _, e := range s.edges {
			if e.usable() {
				arrivals[e.to.index] = append(arrivals[e.to.index], arrival{s.index, e.counts})
			}
		}
	}

	r.need = slices.Repeat([]int32{unreachable}, size*(r.count.min+1))
	// A cell is n*size+i, as in need. Each improvement spreads backward over the edges.
	var queue []int
	improve := func(cell int, need int32) {
		if cell < len(r.need) && need < r.need[cell] {
			r.need[cell] = need
			r.longestNeed = max(r.longestNeed, int(need))
			queue = append(queue, cell)
		}
	}
	for _, s := range r.states {
		if s.final {
			improve(s.index, 0)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		n, i, need := queue[0]/size, queue[0]%size, r.need[queue[0]]
		b.spend(len(arrivals[i]))
		for _, a := range arrivals[i] {
			if !a.counts {
				improve(n*size+a.from, need)
				continue
			}
			improve((n+1)*size+a.from, need+1)
			if n == 0 {
				improve(a.from, need+1)
			}
		}
	}
}

// innermostUnproductive follows the parts that an unproductive rule cannot do without, to the
// innermost one that is unproductive too.
func (r *rule) innermostUnproductive() *rule {
	seen := map[*rule]bool{}
	for {
		seen[r] = true
		i := slices.IndexFunc(r.requires, func(part *rule) bool { return !part.productive && !seen[part] })
		if i < 0 {
			return r
		}
		r = r.requires[i]
	}
}

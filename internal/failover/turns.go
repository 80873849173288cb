package failover

import "slices"

// resource is something that only a few requests may have at a time.
type resource struct {
	kind   resourceKind
	model  string
	prompt Prompt
}

type resourceKind int

const (
	// resuming is held until an attempt's first token, by up to MaxResuming
	// requests of a model, so that one death does not swamp the survivors.
	resuming resourceKind = iota
	// isolation is held for proofTokens by one suspect of a model, so that the
	// others do not die with it a third time.
	isolation
	// trial is held by one request of a prompt that has deaths against it, so that
	// many choices kill no more workers than one. After a single death it is held
	// for proofTokens, and after more until the request is past their point.
	trial
)

// turn is who has a resource and who waits for it. The queue may list requests that have ended.
type turn struct {
	holders int
	queue   []RequestID
}

// needs lists what the request must have before its next attempt.
func (r *entry) needs(deaths int, promptIsSuspect bool) (needed []resource) {
	if promptIsSuspect {
		needed = append(needed, resource{kind: trial, prompt: r.prompt})
	}
	switch {
	case deaths >= suspectDeaths:
		needed = append(needed, resource{kind: isolation, model: r.model})
	case deaths > 0 || r.position > 0:
		needed = append(needed, resource{kind: resuming, model: r.model})
	}
	return needed
}

func (r *entry) has(kind resourceKind) bool {
	return slices.ContainsFunc(r.holds, func(held resource) bool { return held.kind == kind })
}

func (m *Machine) isFree(wanted resource) bool {
	limit := 1
	if wanted.kind == resuming {
		limit = m.cfg.MaxResuming
	}
	return m.turns[wanted] == nil || m.turns[wanted].holders < limit
}

// acquire takes all that is needed, or else queues for one and takes none. As
// no request waits while it holds anything, there is no deadlock.
func (m *Machine) acquire(r *entry, needed []resource) bool {
	for _, wanted := range needed {
		if !m.isFree(wanted) {
			m.turns[wanted].queue = append(m.turns[wanted].queue, r.id)
			return false
		}
	}
	for _, wanted := range needed {
		if m.turns[wanted] == nil {
			m.turns[wanted] = &turn{}
		}
		m.turns[wanted].holders++
	}
	r.holds = needed
	return true
}

func (m *Machine) release(r *entry, kind resourceKind) {
	if i := slices.IndexFunc(r.holds, func(held resource) bool { return held.kind == kind }); i >= 0 {
		m.turns[r.holds[i]].holders--
		m.freed = append(m.freed, r.holds[i])
		r.holds = slices.Delete(r.holds, i, i+1)
	}
}

func (m *Machine) releaseAll(r *entry) {
	for len(r.holds) > 0 {
		m.release(r, r.holds[0].kind)
	}
}

// advanceQueues decides afresh for those at the head of each queue that has room.
func (m *Machine) advanceQueues() {
	for _, freed := range m.freed {
		t := m.turns[freed]
		for len(t.queue) > 0 && m.isFree(freed) {
			next := m.requests[t.queue[0]]
			t.queue = t.queue[1:]
			if next != nil {
				m.decide(next)
			}
		}
		if t.holders == 0 {
			delete(m.turns, freed)
		}
	}
	m.freed = m.freed[:0]
}

// Package failover decides what becomes of a request whose worker fails: when it
// is tried again, where it may go, and when it is given up. A Machine takes an
// event and the time, and returns actions. It does no I/O, reads no clock and is
// not safe for concurrent use.
//
// For each request the caller sends Arrived, then carries out each action and
// answers as its Verb says, and at last sends Ended. A request has at most one
// action outstanding. It has none while an attempt runs, or while it waits for
// its turn; that action comes in answer to another request's event.
//
// The simulation in this package's tests holds the machine to three rules:
//
//   - No request fails while a worker that could serve it lives, unless workers
//     have died under its prompt twice in a row, or MaxAttempts in a row have failed.
//   - No worker's death gives a client a 4xx.
//   - A prompt that kills workers is tried three times, and then once after each
//     quarantine. It gets two more tries at most if another prompt is blamed in its place.
package failover

import (
	"slices"
	"time"
)

const (
	// MaxAttempts bounds the attempts in a row that get nowhere.
	MaxAttempts = 8
	// resetTokens new tokens reset that count, so that a long stream outlives any number of workers.
	resetTokens = 16
	// pollInterval spaces the tries of a request that has no worker to go to,
	// and fullInterval those of one that found the queues full.
	pollInterval = 50 * time.Millisecond
	fullInterval = 500 * time.Millisecond
	// The delays after a lost worker let others that failed with it be noticed first.
	firstRetryDelay = 100 * time.Millisecond
	laterRetryDelay = 500 * time.Millisecond
)

// Config is a Machine's settings.
type Config struct {
	// MaxResuming bounds the requests of a model that are being computed again.
	MaxResuming int
	// ResumeTimeout is how long a request waits for a worker.
	ResumeTimeout time.Duration
	// NoRetry fails a request whose worker is lost.
	NoRetry bool
}

// Machine holds the failover state of one proxy.
type Machine struct {
	cfg      Config
	requests map[RequestID]*entry
	evidence evidence
	turns    map[resource]*turn

	// These last for one Step. freed lists the turns whose queues may move.
	now     time.Time
	actions []Action
	freed   []resource
}

// entry is one request.
type entry struct {
	id     RequestID
	model  string
	prompt Prompt
	// position counts its tokens, and from those that it had when the attempt began.
	position, from int
	// reading is set by Reading. accepted means that the request only waits for that.
	reading, accepted bool
	// underway means that a worker has had the request, or one of its choices.
	underway bool
	// full means that the last attempt found a full queue.
	full bool
	// suspect means that the attempt began while there were deaths against the prompt.
	suspect bool

	// failures counts the attempts that have failed since the request had countedFrom tokens.
	failures, countedFrom int
	avoid                 []WorkerID
	deaths                deaths
	notBefore             time.Time
	// waited sums the delays for want of a worker. It is not read from the
	// clock, so a pause of the proxy itself does not use it up.
	waited time.Duration
	holds  []resource
}

// New returns a machine with no requests.
func New(cfg Config) *Machine {
	return &Machine{cfg: cfg, requests: map[RequestID]*entry{}, evidence: newEvidence(), turns: map[resource]*turn{}}
}

// Step takes in an event, and returns what the caller is to do.
func (m *Machine) Step(now time.Time, event Event) []Action {
	m.now, m.actions = now, nil
	event.applyTo(m)
	m.advanceQueues()
	return m.actions
}

func (e Arrived) applyTo(m *Machine) {
	r := &entry{id: e.Request, model: e.Model, prompt: e.Prompt, underway: e.Sibling}
	m.requests[r.id] = r
	m.decide(r)
}

func (e Reading) applyTo(m *Machine) {
	r := m.requests[e.Request]
	r.reading = true
	if r.accepted {
		r.accepted = false
		m.decide(r)
	}
}

func (e Woke) applyTo(m *Machine) { m.decide(m.requests[e.Request]) }

func (e Reported) applyTo(m *Machine) { m.evidence.noteReport(e, m.now) }

func (e Progressed) applyTo(m *Machine) {
	r := m.requests[e.Request]
	r.position = e.Position
	m.release(r, resuming)
	if r.position-r.from < proofTokens {
		return
	}
	m.release(r, isolation)
	known := m.evidence.against(r.prompt, m.now)
	if known.passedAt(r.position) {
		m.evidence.clear(r.prompt)
		known, r.deaths = nil, r.deaths.metBy(r.id)
	}
	if known.count() < suspectDeaths {
		m.release(r, trial)
	}
	if r.deaths.passedAt(r.position) {
		r.deaths = nil
	}
}

func (e Ended) applyTo(m *Machine) {
	r := m.requests[e.Request]
	if e.Finished && r.suspect {
		m.evidence.clear(r.prompt)
	}
	m.releaseAll(r)
	delete(m.requests, r.id)
}

func (e Failed) applyTo(m *Machine) {
	r := m.requests[e.Request]
	r.position, r.full = e.Position, e.Cause == Full
	if r.position >= r.countedFrom+resetTokens {
		r.countedFrom, r.failures, r.avoid = r.position, 0, nil
	}
	r.avoid = append(r.avoid, e.Worker)
	if e.isDeath() {
		r.deaths = m.evidence.add(r.prompt, r.deaths, e, r.has(isolation), m.now)
	}
	m.releaseAll(r)

	// A drain takes its worker away for good, and a request that waits for room
	// runs into ResumeTimeout, so neither needs counting to come to an end.
	lost := e.Cause == Broken || e.Cause == Silent
	if lost || (r.full && !r.underway) {
		r.failures++
	}
	if !r.full {
		r.underway, r.waited = true, 0
	}
	switch {
	case lost && m.cfg.NoRetry:
		m.giveUp(r, NoRetry, 0)
	case r.failures >= MaxAttempts && !r.underway:
		m.giveUp(r, Overloaded, 0)
	case r.failures >= MaxAttempts:
		m.giveUp(r, TooManyAttempts, 0)
	case lost:
		r.notBefore = m.now.Add(retryDelay(r.failures))
		m.decide(r)
	default:
		m.decide(r)
	}
}

func retryDelay(losses int) time.Duration {
	if losses > 1 {
		return laterRetryDelay
	}
	return firstRetryDelay
}

func (e Unplaced) applyTo(m *Machine) {
	r := m.requests[e.Request]
	m.releaseAll(r)
	switch {
	case !r.underway && r.full:
		m.giveUp(r, Overloaded, 0)
	case !r.underway && r.deaths.count() < suspectDeaths, r.waited >= m.cfg.ResumeTimeout:
		m.giveUp(r, NoWorker, 0)
	default:
		delay := pollInterval
		if r.full {
			delay = fullInterval
		}
		// A worker that failed once, and is still there, is better than none.
		r.avoid, r.full = nil, false
		r.waited += delay
		m.wait(r, delay)
	}
}

// decide finds the next step of a request that has no attempt and holds no turn.
func (m *Machine) decide(r *entry) {
	r.deaths = r.deaths.counted(r.prompt)
	known := m.evidence.against(r.prompt, m.now)
	worst := worse(r.deaths, known)
	if worst.count() >= quarantineDeaths {
		// A worker that was only frozen or cut off has ResumeTimeout to show it.
		from := worst.last().at.Add(m.cfg.ResumeTimeout)
		if m.now.Before(from) {
			m.wait(r, pollInterval)
			return
		}
		if left := from.Add(worst.quarantine()).Sub(m.now); left > 0 {
			m.evidence.keep(r.prompt, worst)
			m.giveUp(r, Quarantined, left)
			return
		}
	}
	delay := r.notBefore.Sub(m.now)
	if len(worst) > 0 {
		delay = max(delay, worst.last().at.Add(retryDelay(worst.count())).Sub(m.now))
	}
	needed := r.needs(worst.count(), len(known) > 0)
	switch {
	case delay > 0:
		m.wait(r, delay)
	case len(needed) > 0 && !r.reading:
		r.accepted = true
		m.actions = append(m.actions, Action{Request: r.id, Verb: Accept})
	case m.acquire(r, needed):
		m.start(r, worst)
	}
}

func (m *Machine) start(r *entry, worst deaths) {
	r.deaths, r.from, r.suspect = worst, r.position, r.has(trial)
	terms := Terms{
		Avoid: slices.Clone(r.avoid), NoFallback: r.full, Watch: len(r.holds) > 0 || len(worst) > 0, Deaths: worst.count(),
		OneWorker: slices.ContainsFunc(worst, func(d death) bool { return d.onArrival }),
	}
	if terms.Deaths >= suspectDeaths {
		terms.replacedAfter = worst[len(worst)-2].at
	}
	m.actions = append(m.actions, Action{Request: r.id, Verb: Start, Terms: terms})
}

func (m *Machine) wait(r *entry, delay time.Duration) {
	m.actions = append(m.actions, Action{Request: r.id, Verb: Wait, Delay: delay})
}

func (m *Machine) giveUp(r *entry, reason Reason, retryAfter time.Duration) {
	m.actions = append(m.actions, Action{Request: r.id, Verb: GiveUp, Reason: reason, Delay: retryAfter})
}

package failover

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// A request is a suspect after suspectDeaths in a row, and its prompt is
	// quarantined after quarantineDeaths.
	suspectDeaths    = 2
	quarantineDeaths = 3
	// proofTokens from one attempt show that a request is harmless. They cover
	// prefill, decode, and a fault that a GPU reports a step late.
	proofTokens = 4
	// Each quarantine of a prompt is four times as long as the one before.
	firstQuarantine   = 30 * time.Second
	longestQuarantine = 32 * time.Minute
	// dyingTime is how long a worker whose engine has failed may go on reporting.
	dyingTime = time.Second
	// A prompt's deaths are forgotten this long after the last. A single one says little.
	singleDeathMemory = 10 * time.Minute
	deathMemory       = 2 * time.Hour
)

// isDeath reports whether the request may be what ended the worker. A worker
// that never accepted the request and fell silent was gone before it came. One
// whose connection broke may have crashed on reading it.
func (e Failed) isDeath() bool {
	return (e.Stage == Computing && (e.Cause == Broken || e.Cause == Silent)) || (e.Stage == Sent && e.Cause == Broken)
}

// loss is a worker that seems to have died. A cut link or a pause looks the
// same, until that process is heard from again.
type loss struct {
	at       time.Time
	progress uint64
	survived bool
	// culprit is the prompt that was quarantined for it, if one was.
	culprit *Prompt
}

// death is a loss as one request met it.
type death struct {
	loss     *loss
	request  RequestID
	at       time.Time
	position int
	// onArrival says that the worker had not accepted the request.
	onArrival bool
	// excused says that it does not count, as another prompt has been blamed for it.
	excused bool
}

// deaths came one after another: each attempt began after the death before it.
// Workers that die at once under requests of one prompt therefore count as one.
// A list is never changed in place, since requests and prompts share them.
type deaths []death

func (d deaths) last() death { return d[len(d)-1] }

// count leaves out the excused.
func (d deaths) count() (count int) {
	for _, one := range d {
		if !one.excused {
			count++
		}
	}
	return count
}

// worse prefers a when they are equal.
func worse(a, b deaths) deaths {
	if cmp.Or(cmp.Compare(b.count(), a.count()), cmp.Compare(len(b), len(a))) > 0 {
		return b
	}
	return a
}

// counted leaves out the workers that lived, and excuses those that another prompt
// has been blamed for. The blame may be wrong, so there is a limit to the excuses.
func (d deaths) counted(prompt Prompt) (kept deaths) {
	excuses := suspectDeaths
	for _, one := range d {
		if one.loss.survived {
			continue
		}
		one.excused = excuses > 0 && one.loss.culprit != nil && *one.loss.culprit != prompt
		if one.excused {
			excuses--
		}
		kept = append(kept, one)
	}
	return kept
}

// passedAt reports whether a request with position tokens is past the point of
// every death. A client's retry gets there only after many harmless tokens.
func (d deaths) passedAt(position int) bool {
	return !slices.ContainsFunc(d, func(one death) bool { return position < one.position+proofTokens })
}

// metBy leaves out the deaths that a request has only taken over from its prompt.
func (d deaths) metBy(id RequestID) deaths {
	return slices.DeleteFunc(slices.Clone(d), func(one death) bool { return one.request != id })
}

func (d deaths) quarantine() time.Duration {
	length := firstQuarantine
	for range d.count() - quarantineDeaths {
		length = min(4*length, longestQuarantine)
	}
	return length
}

func (d deaths) expired(now time.Time) bool {
	memory := deathMemory
	if len(d) < suspectDeaths {
		memory = singleDeathMemory
	}
	return len(d) == 0 || now.Sub(d.last().at) > memory
}

// evidence is what is held against prompts. It outlasts their requests, so that a
// client's retries go on from where the last one stopped.
type evidence struct {
	losses  map[WorkerID]*loss
	prompts map[Prompt]deaths
}

func newEvidence() evidence {
	return evidence{losses: map[WorkerID]*loss{}, prompts: map[Prompt]deaths{}}
}

// add returns a request's deaths with one more. isolated says that no other suspect was running.
func (v evidence) add(prompt Prompt, before deaths, e Failed, isolated bool, now time.Time) deaths {
	lost := v.losses[e.Worker]
	if lost == nil {
		v.forgetOld(now)
		lost = &loss{at: now, progress: e.Progress}
		v.losses[e.Worker] = lost
	}
	after := slices.DeleteFunc(slices.Clone(before), func(d death) bool { return d.loss == lost })
	after = append(after, death{loss: lost, request: e.Request, at: now, position: e.Position, onArrival: e.Stage == Sent}).counted(prompt)
	if isolated && after.count() >= quarantineDeaths {
		for _, d := range after {
			d.loss.culprit = cmp.Or(d.loss.culprit, &prompt)
		}
	}
	v.keep(prompt, after)
	return after
}

// keep holds a request's deaths against its prompt, unless that has more already.
func (v evidence) keep(prompt Prompt, d deaths) {
	v.prompts[prompt] = worse(d, v.prompts[prompt].counted(prompt))
}

func (v evidence) against(prompt Prompt, now time.Time) deaths {
	known := v.prompts[prompt].counted(prompt)
	if known.expired(now) {
		v.clear(prompt)
		return nil
	}
	return known
}

func (v evidence) clear(prompt Prompt) { delete(v.prompts, prompt) }

// noteReport takes back the loss of a worker that reports, unless its engine is stuck.
func (v evidence) noteReport(e Reported, now time.Time) {
	if lost := v.losses[e.Worker]; lost != nil && now.Sub(lost.at) >= dyingTime && (!e.Busy || e.Progress != lost.progress) {
		lost.survived = true
		delete(v.losses, e.Worker)
	}
}

// forgetOld runs at each new loss, which is the only thing that makes the maps grow.
func (v evidence) forgetOld(now time.Time) {
	maps.DeleteFunc(v.losses, func(_ WorkerID, lost *loss) bool { return now.Sub(lost.at) > deathMemory })
	maps.DeleteFunc(v.prompts, func(prompt Prompt, d deaths) bool { return d.counted(prompt).expired(now) })
}

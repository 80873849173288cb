package planner

import (
	"fmt"
	"strings"

	"github.com/baton-serving/baton/internal/load/measure"
)

// explain compares the winner with the best layout of the other kind.
func (a Answer) explain() []string {
	winner := a.Layouts[0]
	rival, contested := a.best(!winner.Layout.Split())
	why := []string{a.verdict(winner, rival, contested), winner.account()}
	if contested {
		why = append(why, rival.account())
	}
	if used := winner.Layout.Devices(); used < a.devices {
		why = append(why, fmt.Sprintf("%s uses only %d of the %d devices.", winner.Layout, used, a.devices))
	}
	if winner.Failed > 0 {
		why = append(why, fmt.Sprintf("%d requests are too long for the model or the KV pool, and count as failed.", winner.Failed))
	}
	if a.EnoughConversations > 0 {
		why = append(why, fmt.Sprintf("The run is too short for queues to build, so the rates may not last: try --num-prompts %d.", a.EnoughConversations))
	}
	if winner.Unbounded {
		why = append(why, "No rate was too high, so the rates are lower bounds: raise --num-prompts.")
	}
	return why
}

func (a Answer) verdict(winner, rival Entry, contested bool) string {
	if (a.searched && winner.MaxRate == 0) || winner.Attainment == 0 {
		return fmt.Sprintf("No layout meets the targets. On %s, the 90th percentile is %s ms to the first token and %s ms for each further one.",
			a.idleWorker, measure.Brief(a.idle.TTFT.Percentile(90)), measure.Brief(a.idle.TPOT.Percentile(90)))
	}
	verdict := fmt.Sprintf("%s wins: %s of requests meet the targets", winner.Layout, percent(winner.Attainment))
	against := percent(rival.Attainment)
	if a.searched {
		verdict = fmt.Sprintf("%s wins: it meets the targets up to %s conversations a second", winner.Layout, measure.Brief(winner.MaxRate))
		against = measure.Brief(rival.MaxRate)
	}
	if !contested {
		return verdict + "."
	}
	verdict += fmt.Sprintf(", against %s for %s. ", against, rival.Layout)
	switch {
	case !a.searched && winner.Attainment < a.attainment:
		return verdict + fmt.Sprintf("No layout reaches %s at this load.", percent(a.attainment))
	case winner.tier == rival.tier:
		return verdict + fmt.Sprintf("That is level; the median answer takes %s ms against %s.", measure.Brief(winner.E2E.Median), measure.Brief(rival.E2E.Median))
	case winner.Layout.Split():
		return verdict + "Splitting pays here."
	default:
		return verdict + "Splitting does not pay here."
	}
}

// account says where a layout's time goes, and what holds it back.
func (e Entry) account() string {
	facts := []string{fmt.Sprintf("any worker takes any work, but streams lose %s of their time to others' prompts", percent(e.Stalled))}
	if e.Layout.Split() {
		facts = []string{fmt.Sprintf("no stream waits for a prompt, but only %d of %d workers take prompts (busy %s of the time), and a hand-off takes %s ms",
			e.Layout.Prefill, e.Layout.Workers(), percent(e.PrefillBusy), measure.Brief(e.HandOffMs))}
	}
	// A wait that is small beside the hand-off explains nothing.
	if e.PoolWaitMs > e.HandOffMs/10 {
		facts = append(facts, fmt.Sprintf("decode's KV pool is full, so a request waits %s ms for room there", measure.Brief(e.PoolWaitMs)))
	}
	if e.BatchWaitMs > e.HandOffMs/10 {
		facts = append(facts, fmt.Sprintf("decode's batch is full (--max-num-seqs), so a request waits %s ms for a place in it", measure.Brief(e.BatchWaitMs)))
	}
	if e.LoadMs > 0 {
		s := e.Sources
		facts = append(facts, fmt.Sprintf("%s of prompt tokens come from the pool, %s from host memory, %s from disk and %s from peers, and a load takes %s ms",
			percent(s.Pool), percent(s.Host), percent(s.Disk), percent(s.Peer), measure.Brief(e.LoadMs)))
	}
	if e.Preemptions > 0 {
		facts = append(facts, fmt.Sprintf("the KV pool runs out, with %d preemptions", e.Preemptions))
	}
	if e.MemoryLimited {
		facts = append(facts, "memory for KV is what limits it, so a larger tensor-parallel size or --kv-cache-dtype fp8 may help")
	}
	if e.Misses != "" {
		facts = append(facts, "the target that gives way is "+e.Misses)
	}
	return fmt.Sprintf("In %s, %s.", e.Layout, strings.Join(facts, "; "))
}

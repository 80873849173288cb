package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// excuse is why a request may fail.
type excuse string

const (
	proxyKilled  excuse = "its proxy was killed"
	proxyDrained excuse = "its proxy was draining, and did not take it"
	noWorker     excuse = "no worker was capable"
	threeKills   excuse = "workers were killed under its prompt three times"
)

// mostExcusedPercent keeps a run from passing by excuses.
const mostExcusedPercent = 10

// excuseFor goes by the fault log, and by the kind of error that each cause gives. all has every request of the run.
func excuseFor(o outcome, all []outcome, log []fault) excuse {
	during := faultsDuring(o, log)
	for _, f := range during {
		switch own := slices.Contains(f.Targets, o.proxy); {
		case f.Kind == killProxy && own:
			return proxyKilled
		case f.Kind == drainProxy && own && (o.status == 0 || o.status == http.StatusServiceUnavailable):
			return proxyDrained
		}
	}
	// If all were ever disabled at once, they were so when one of the faults or the request began.
	refused := strings.Contains(o.failure.Error(), "no worker is ready")
	if refused && slices.ContainsFunc(during, func(f fault) bool { return allDisabled(during, max(f.Start, o.start)) }) {
		return noWorker
	}
	// A proxy goes on refusing the prompt, whichever request brings it.
	earnedQuarantine := func(other outcome) bool {
		return other.proxy == o.proxy && other.prompt == o.prompt && other.failure != nil &&
			other.start <= o.end && o.start-other.end <= quarantineTime && killsDuring(other, log) >= 3
	}
	if o.status/100 != 4 && strings.Contains(o.failure.Error(), "workers in a row died") && slices.ContainsFunc(all, earnedQuarantine) {
		return threeKills
	}
	return ""
}

func faultsDuring(o outcome, log []fault) []fault {
	return slices.DeleteFunc(slices.Clone(log), func(f fault) bool { return f.End < o.start || f.Start > o.end })
}

func killsDuring(o outcome, log []fault) (kills int) {
	// A proxy that has just been paused has yet to notice the kills of that time.
	since := o.start - killTime
	for _, f := range log {
		if f.Kind == pauseProxy && slices.Contains(f.Targets, o.proxy) && f.End >= o.start-killTime {
			since = min(since, f.Start-killTime)
		}
	}
	for _, f := range faultsDuring(o, log) {
		if (f.Kind == kill || f.Kind == killLender || f.Kind.endsOriginalWorkers()) && f.Start >= since {
			kills++ // workers that die at once count as one
		}
	}
	return kills
}

// quarantineTime is how long a proxy first refuses a prompt that seemed to kill workers.
const quarantineTime = 45 * time.Second

// killTime is how long a proxy may go on using a worker that has been killed.
const killTime = time.Second

func allDisabled(log []fault, at time.Duration) bool {
	return !slices.ContainsFunc(workerNames, func(worker string) bool {
		return !slices.ContainsFunc(log, func(f fault) bool {
			return f.Kind.disablesWorker() && slices.Contains(f.Targets, worker) && f.Start <= at && at <= f.End
		})
	})
}

// verdicts sorts a run's requests. Each is counted once.
type verdicts struct {
	Sent int `json:"sent"`
	// Right were answered in full, bit for bit. Left were right until their clients hung up.
	Right   int            `json:"right"`
	Left    int            `json:"left"`
	Excused map[excuse]int `json:"excused"`
	Wrong   int            `json:"wrong"`
	Hung    int            `json:"hung"`
	Failed  int            `json:"failed"`
	// Stalled counts the right ones whose clients stopped reading for a while.
	Stalled int `json:"stalled"`
	// AtLimits counts the right ones that were at a documented limit.
	AtLimits int `json:"at_limits"`
	// PromptTokens are those of the right ones, and Longest is the slowest of them.
	PromptTokens int           `json:"prompt_tokens"`
	Longest      time.Duration `json:"longest_ns"`
}

func judgeRequests(outcomes []outcome, log []fault) (v verdicts, problems []string) {
	v.Sent, v.Excused = len(outcomes), map[excuse]int{}
	for _, o := range outcomes {
		blame := func(count *int, verdict string, cause error) {
			*count++
			problems = append(problems, fmt.Sprintf("%s %s (%s, %.2f to %.2f s, status %d): %v",
				o.id, verdict, o.proxy, o.start.Seconds(), o.end.Seconds(), o.status, cause))
		}
		switch {
		case o.wrong != nil:
			blame(&v.Wrong, "is wrong", o.wrong)
		case o.failure == nil:
			v.Right, v.PromptTokens, v.Longest = v.Right+1, v.PromptTokens+o.promptTokens, max(v.Longest, o.end-o.start)
			if o.clientKind == stopsReading {
				v.Stalled++
			}
			if o.atLimit {
				v.AtLimits++
			}
		case errors.Is(o.failure, errHungUp):
			v.Left++
		case errors.Is(o.failure, errHang):
			blame(&v.Hung, "hung", o.failure)
		default:
			if why := excuseFor(o, outcomes, log); why != "" {
				v.Excused[why]++
			} else {
				blame(&v.Failed, "failed", o.failure)
			}
		}
	}
	return v, problems
}

func (v verdicts) excused() (count int) {
	for _, some := range v.Excused {
		count += some
	}
	return count
}

// missed returns the kinds of which no fault has hit work.
func missed(all []kind, log []fault) []kind {
	return slices.DeleteFunc(slices.Clone(all), func(k kind) bool {
		return slices.ContainsFunc(log, func(f fault) bool { return f.Kind == k && f.Hit })
	})
}

// stillToTry returns the kinds that have hit no work, or whose effect the counters do not show yet.
//
// The shares that judgeCoverage requires swing with timing, as a broken pair may rest
// through much of a short run. While one is missed, or so near that the run's last requests
// could tip it, every kind comes again: load with no faults would only dilute the shares.
func stillToTry(all []kind, log []fault, v verdicts, c counters) []kind {
	const safePercent, safelyExcusedPercent = 55, mostExcusedPercent - 1
	if 100*c.HandOffs < safePercent*c.Attempts || 100*c.TokensMoved < safePercent*v.PromptTokens ||
		100*v.excused() > safelyExcusedPercent*v.Sent || c.Preemptions == 0 || c.Resumed == 0 {
		return slices.DeleteFunc(slices.Clone(all), kind.endsOriginalWorkers)
	}
	lacking := missed(all, log)
	if c.Recomputed == 0 {
		lacking = append(lacking, kind(kvLink+" "+cut))
	}
	if c.Moved == 0 {
		lacking = append(lacking, drainTimeout)
	}
	return lacking
}

// judgeCoverage fails a run that has not tried what it claims to.
func judgeCoverage(r *report, opts options) (problems []string) {
	require := func(holds bool, format string, args ...any) {
		if !holds {
			problems = append(problems, "the run shows too little: "+fmt.Sprintf(format, args...))
		}
	}
	v, c, unhit := r.Requests, r.Counters, missed(kinds(opts.keyless), r.Faults)
	require(v.Right >= opts.requests, "%d right answers of the %d asked for", v.Right, opts.requests)
	require(len(r.Faults) >= opts.faults, "%d faults of the %d asked for", len(r.Faults), opts.faults)
	require(len(unhit) == 0, "no work was hit by %q", unhit)
	require(overlapping(r.Faults) > 0, "no faults overlapped")
	require(100*v.excused() <= mostExcusedPercent*v.Sent, "%d of %d requests were excused", v.excused(), v.Sent)
	require(v.Left > 0 && v.Stalled > 0, "%d clients hung up and %d stopped reading", v.Left, v.Stalled)
	require(v.AtLimits > 0, "no request at a limit was answered")
	require(2*c.HandOffs > c.Attempts, "only %d of %d attempts were hand-offs", c.HandOffs, c.Attempts)
	require(2*c.TokensMoved > v.PromptTokens, "KV moved for only %d of %d prompt tokens", c.TokensMoved, v.PromptTokens)
	require(c.ZMQBytes > 0 && c.SHMBytes > 0, "zmq moved %d bytes and shm %d", c.ZMQBytes, c.SHMBytes)
	require(!slices.ContainsFunc(sizeCycle, func(ranks int) bool { return c.TransfersBySize[ranks] == 0 }), "the transfers by tensor-parallel size are %v", c.TransfersBySize)
	require(c.Preemptions > 0 && c.Recomputed > 0 && c.Resumed > 0 && c.Moved > 0, "a way to recover was never taken: %+v", c)
	require(c.DraftsAccepted > 0 && c.DraftsRejected > 0, "%d draft tokens were accepted and %d rejected", c.DraftsAccepted, c.DraftsRejected)
	require(c.FromHost > 0 && c.FromDisk > 0 && c.FromPeers > 0, "%d tokens came from host memory, %d from disk and %d from peers", c.FromHost, c.FromDisk, c.FromPeers)
	require(c.DamagedBlocks > 0 && c.DiskErrors > 0, "workers noticed %d damaged blocks and %d failed writes", c.DamagedBlocks, c.DiskErrors)
	veterans := slices.DeleteFunc(slices.Clone(r.Idle), func(s idleServer) bool { return 2*s.Outlived < opts.faults })
	require(len(veterans) >= 3, "only %d processes outlived half of the faults", len(veterans))
	return problems
}

// overlapping counts the faults that began during another.
func overlapping(log []fault) (count int) {
	for _, f := range log {
		if slices.ContainsFunc(log, func(other fault) bool { return other.Start < f.Start && f.Start < other.End }) {
			count++
		}
	}
	return count
}

// outlived counts the faults that began after a server was last replaced.
func outlived(name string, log []fault) (count int) {
	for _, f := range log {
		count++
		if f.Kind.endsProcess() && slices.Contains(f.Targets, name) {
			count = 0
		}
	}
	return count
}

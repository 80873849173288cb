package handoff

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
)

var (
	simRuns  = flag.Int("sim.runs", minRunsForCoverage, "how many seeds the simulation runs")
	simFirst = flag.Int("sim.first", 0, "its first seed")
)

// minRunsForCoverage is enough for the rarest event to come up.
const minRunsForCoverage = 4000

// TestSimulation drives the real scheduler, pool, roles, both ends of a fetch, exporter and importer
// through random interleavings. The sim_*_test.go files play everything around them.
func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // each run is small, and all garbage
	shares := make([]coverage, runtime.GOMAXPROCS(0))
	var running sync.WaitGroup
	for i := range shares {
		running.Go(func() {
			for seed := *simFirst + i; seed < *simFirst+*simRuns && !t.Failed(); seed += len(shares) {
				if err := simulate(seed, noBug, &shares[i]); err != nil {
					t.Errorf("%v\nreplay with -sim.first=%d -sim.runs=1", err, seed)
				}
			}
		})
	}
	running.Wait()
	var table strings.Builder
	for event, name := range eventNames {
		total := 0
		for _, share := range shares {
			total += share[event]
		}
		fmt.Fprintf(&table, "\n%10d  %s", total, name)
		if total == 0 && *simRuns >= minRunsForCoverage && !t.Failed() {
			t.Errorf("the simulation had no %s", name)
		}
	}
	t.Log(table.String())
}

// bug is a mistake that is planted to show that the simulation would find it.
type bug int

const (
	noBug bug = iota
	keepsAbortedExport
	writesAfterAbort
	unpinsBeforeDone
	reservesBeforeOffer
	neverEvicts
	slidesTooEarly
	sendsStateEarly
	// The rest need loads.
	trustsFailedFetch
	returnsLoanEarly
	lendsWaitForRoom
)

func TestSimulationFindsPlantedBugs(t *testing.T) {
	for name, test := range map[string]struct {
		bug     bug
		finding string
	}{
		"a leak":                          {keepsAbortedExport, "references"},
		"a late write":                    {writesAfterAbort, "after its transfer had ended"},
		"blocks freed while in use":       {unpinsBeforeDone, "wrong KV"},
		"blocks taken before an offer":    {reservesBeforeOffer, "deadlock"},
		"no eviction":                     {neverEvicts, "deadlock"},
		"a block freed within its window": {slidesTooEarly, "has no block"},
		"a state that is sent too early":  {sendsStateEarly, "wrong state"},
		"a failed fetch that is used":     {trustsFailedFetch, "wrong KV"},
		"a loan that is returned early":   {returnsLoanEarly, "wrong KV"},
		"a lender that waits for room":    {lendsWaitForRoom, "deadlock"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range 20_000 {
				if err := simulate(seed, test.bug, &coverage{}); err != nil && strings.Contains(err.Error(), test.finding) {
					t.Log(err)
					return
				}
			}
			t.Error("it went unnoticed")
		})
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range 300 {
		var first, second coverage
		if err := simulate(seed, noBug, &first); err != nil || simulate(seed, noBug, &second) != nil || first != second {
			t.Fatalf("seed %d: %v\n%v\n%v", seed, err, first, second)
		}
	}
}

type event int

const (
	ranSeed event = iota
	tookStep
	answered
	cancelled
	preempted
	hitCache
	transferred
	transferredInPart
	transferredWindow
	transferredState
	hitSnapshot
	loadedSnapshot
	rolledReserve
	requeuedImport
	claimedEarly
	filledWindow
	evicted
	recomputed
	failed
	expiredLease
	expiredClaim
	rejectedTransfer
	lostFrame
	repeatedFrame
	damagedFrame
	lateFrames
	brokeLink
	discardedChunk
	readReusedBlocks
	pausedWorker
	restartedWorker
	lostLeg
	loadedFromTier
	damagedInTier
	fetched
	fetchedLess
	failedFetch
	lentFromTier
	preloaded
	expiredLoad
	outlivedItsRequest
	eventCount
)

var eventNames = [eventCount]string{
	ranSeed: "runs", tookStep: "steps", answered: "requests answered", cancelled: "requests cancelled",
	preempted: "preemptions", hitCache: "prefix cache hits",
	transferred: "transfers verified", transferredInPart: "transfers of a suffix", claimedEarly: "claims before their export",
	transferredWindow: "transfers cut to a sliding window", rolledReserve: "prompts longer than their reserve", requeuedImport: "imports that gave up their blocks",
	transferredState: "transfers of a state and a suffix", hitSnapshot: "hits of a snapshot", loadedSnapshot: "snapshots loaded",
	filledWindow: "steps with a full window", evicted: "exports evicted", recomputed: "prompts recomputed", failed: "requests failed under --fallback=false",
	expiredLease: "exports expired", expiredClaim: "imports expired", rejectedTransfer: "imports rejected",
	lostFrame: "frames lost", repeatedFrame: "frames repeated", damagedFrame: "frames damaged", lateFrames: "links delayed",
	brokeLink: "links broken", discardedChunk: "chunks that came after an abort", readReusedBlocks: "reads of blocks that were reused",
	pausedWorker: "workers paused", restartedWorker: "workers restarted", lostLeg: "legs never sent",
	loadedFromTier: "loads from a tier", damagedInTier: "blocks damaged in a tier", fetched: "fetches for a request", fetchedLess: "fetches of less than was asked",
	failedFetch: "fetches failed", lentFromTier: "loans from a tier", preloaded: "fetches to warm up", expiredLoad: "loads expired",
	outlivedItsRequest: "loads that outlived their request",
}

// coverage counts what has happened.
type coverage [eventCount]int

package main

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"
)

func logged(k kind, from, to time.Duration, targets ...string) fault {
	return fault{Kind: k, Targets: targets, Start: from * time.Second, End: to * time.Second, Hit: true}
}

func TestWhatExcusesAFailure(t *testing.T) {
	const unserved, banned, reset = "no worker is ready", "3 workers in a row died", "connection reset"
	threeOut := []fault{logged(kill, 10, 14, "prefill-1"), logged(freeze, 5, 14, "prefill-2"), logged(cordon, 5, 14, "decode-1")}
	lateKills := []fault{logged(kill, 7, 12, "decode-1"), logged(kill, 13, 14, "decode-2"), logged(kill, 15, 16, "decode-1")}
	with := func(last fault) []fault { return append(slices.Clone(threeOut), last) }
	for name, c := range map[string]struct {
		log     []fault
		status  int
		failure string
		want    excuse
	}{
		"no fault":                    {nil, 503, unserved, ""},
		"its proxy killed":            {[]fault{logged(killProxy, 15, 30, "proxy-1")}, 200, reset, proxyKilled},
		"the other proxy killed":      {[]fault{logged(killProxy, 15, 30, "proxy-2")}, 200, reset, ""},
		"its proxy killed earlier":    {[]fault{logged(killProxy, 1, 9, "proxy-1")}, 0, reset, ""},
		"its proxy paused":            {[]fault{logged(pauseProxy, 15, 30, "proxy-1")}, 0, reset, ""},
		"refused in a drain":          {[]fault{logged(drainProxy, 9, 30, "proxy-1")}, 503, "shutting down", proxyDrained},
		"broken off by a drain":       {[]fault{logged(drainProxy, 9, 30, "proxy-1")}, 200, reset, ""},
		"one worker left":             {threeOut, 503, unserved, ""},
		"none left":                   {with(logged("grpc cut", 12, 13, "decode-2")), 503, unserved, noWorker},
		"none left, another error":    {with(logged("grpc cut", 12, 13, "decode-2")), 500, "panic", ""},
		"never all at once":           {with(logged(kill, 15, 18, "decode-2")), 503, unserved, ""},
		"the last only slow":          {with(logged("grpc delay", 12, 13, "decode-2")), 503, unserved, ""},
		"the last without KV":         {with(logged("kv cut", 12, 13, "decode-2")), 503, unserved, ""},
		"banned after cut links":      {with(logged("grpc cut", 15, 18, "decode-2")), 503, banned, ""},
		"banned after three kills":    {[]fault{logged(kill, 11, 12, "decode-1"), logged(kill, 13, 14, "decode-2"), logged(kill, 15, 16, "decode-1")}, 503, banned, threeKills},
		"blamed after three kills":    {[]fault{logged(kill, 11, 12, "decode-1"), logged(kill, 13, 14, "decode-2"), logged(kill, 15, 16, "decode-1")}, 400, banned, ""},
		"a kill was long known":       {lateKills, 503, banned, ""},
		"a kill in its proxy's pause": {append(lateKills, logged(pauseProxy, 6, 11, "proxy-1")), 503, banned, threeKills},
		"banned after one mass kill":  {[]fault{logged(massKill, 11, 12, workerNames[:3]...)}, 503, banned, ""},
	} {
		failed := outcome{proxy: "proxy-1", start: 10 * time.Second, end: 20 * time.Second, status: c.status, failure: errors.New(c.failure)}
		if got := excuseFor(failed, []outcome{failed}, c.log); got != c.want {
			t.Errorf("%s: the excuse is %q, want %q", name, got, c.want)
		}
	}
}

func TestABanExcusesOnlyLaterRequestsWithItsPromptAtItsProxy(t *testing.T) {
	log := []fault{logged(outage, 11, 12, workerNames...), logged(kill, 13, 14, "decode-1"), logged(kill, 15, 16, "decode-2")}
	first := outcome{proxy: "proxy-1", prompt: "a", start: 10 * time.Second, end: 20 * time.Second, failure: errHungUp}
	answered := outcome{proxy: "proxy-1", prompt: "b", start: first.start, end: first.end}
	for _, c := range []struct {
		proxy, prompt string
		at            time.Duration
		want          excuse
	}{
		{"proxy-1", "a", time.Minute, threeKills},
		{"proxy-1", "b", time.Minute, ""},
		{"proxy-2", "a", time.Minute, ""},
		{"proxy-1", "a", time.Second, ""},
		{"proxy-1", "a", 2 * time.Minute, ""},
	} {
		refused := outcome{proxy: c.proxy, prompt: c.prompt, start: c.at, end: c.at, failure: errors.New("3 workers in a row died")}
		if got := excuseFor(refused, []outcome{first, answered, refused}, log); got != c.want {
			t.Errorf("%+v: the excuse is %q", c, got)
		}
	}
}

func TestNothingExcusesAWrongAnswerOrAHang(t *testing.T) {
	broken := errors.New("broken")
	got, problems := judgeRequests([]outcome{
		{proxy: "proxy-1"},
		{proxy: "proxy-1", failure: errHungUp},
		{proxy: "proxy-1", failure: broken},
		{proxy: "proxy-2", failure: broken},
		{proxy: "proxy-1", failure: errHang},
		{proxy: "proxy-1", failure: broken, wrong: broken},
		{proxy: "proxy-1", failure: errHungUp, wrong: broken},
	}, []fault{logged(killProxy, 0, 1, "proxy-1")})
	want := verdicts{Sent: 7, Right: 1, Left: 1, Excused: map[excuse]int{proxyKilled: 1}, Failed: 1, Hung: 1, Wrong: 2}
	if !reflect.DeepEqual(got, want) || len(problems) != 4 {
		t.Errorf("got %+v and the problems %q", got, problems)
	}
}

func TestARunThatShowsTooLittleFails(t *testing.T) {
	opts := options{requests: 90, faults: 20}
	for name, corrupt := range map[string]func(*report){
		"":                     func(*report) {},
		"few answers":          func(r *report) { r.Requests.Right = 89 },
		"many excuses":         func(r *report) { r.Requests.Excused = map[excuse]int{noWorker: 11} },
		"a kind that missed":   func(r *report) { r.Faults[3].Hit = false },
		"mostly fallbacks":     func(r *report) { r.Counters.HandOffs = 50 },
		"mostly cached":        func(r *report) { r.Counters.TokensMoved = 500 },
		"no shared memory":     func(r *report) { r.Counters.SHMBytes = 0 },
		"a size with no KV":    func(r *report) { r.Counters.TransfersBySize[4] = 0 },
		"no preemption":        func(r *report) { r.Counters.Preemptions = 0 },
		"no wrong draft":       func(r *report) { r.Counters.DraftsRejected = 0 },
		"nothing from disk":    func(r *report) { r.Counters.FromDisk = 0 },
		"nothing from peers":   func(r *report) { r.Counters.FromPeers = 0 },
		"no damage noticed":    func(r *report) { r.Counters.DamagedBlocks = 0 },
		"none at a limit":      func(r *report) { r.Requests.AtLimits = 0 },
		"no client hung up":    func(r *report) { r.Requests.Left = 0 },
		"only young processes": func(r *report) { r.Idle[0].Outlived = 9 },
	} {
		r := &report{
			Requests: verdicts{Sent: 100, Right: 90, Left: 1, Stalled: 1, AtLimits: 1, PromptTokens: 1000},
			Counters: counters{Attempts: 100, HandOffs: 51, Recomputed: 1, TokensMoved: 501, ZMQBytes: 1, SHMBytes: 1, Preemptions: 1, Resumed: 1, Moved: 1},
			Idle:     slices.Repeat([]idleServer{{Outlived: 10}}, 3),
		}
		r.Counters.reuse = reuse{FromHost: 1, FromDisk: 1, FromPeers: 1, DamagedBlocks: 1, DiskErrors: 1}
		r.Counters.DraftsAccepted, r.Counters.DraftsRejected = 1, 1
		r.Counters.TransfersBySize = map[int]int{1: 1, 2: 1, 4: 1}
		for i, k := range kinds(false) {
			r.Faults = append(r.Faults, logged(k, time.Duration(i), time.Duration(i+2)))
		}
		corrupt(r)
		if problems := judgeCoverage(r, opts); (len(problems) == 1) != (name != "") {
			t.Errorf("%q: the problems are %q", name, problems)
		}
	}
}

func TestARunGoesOnWhileItsSharesAreInDoubt(t *testing.T) {
	all := []kind{kill, outage, cordon}
	log := []fault{logged(kill, 0, 1), logged(outage, 1, 2), logged(cordon, 2, 3)}
	for name, c := range map[string]struct {
		handOffs, tokensMoved, excused int
		want                           []kind
	}{
		"all is safe":        {55, 550, 9, nil},
		"barely handed off":  {51, 550, 9, []kind{kill, cordon}},
		"barely moved":       {55, 501, 9, []kind{kill, cordon}},
		"barely few excuses": {55, 550, 10, []kind{kill, cordon}},
	} {
		requests := verdicts{Sent: 100, PromptTokens: 1000, Excused: map[excuse]int{noWorker: c.excused}}
		seen := counters{Attempts: 100, HandOffs: c.handOffs, TokensMoved: c.tokensMoved, Recomputed: 1, Preemptions: 1, Resumed: 1, Moved: 1}
		if got := stillToTry(all, log, requests, seen); !slices.Equal(got, c.want) {
			t.Errorf("%s: %q are tried again, want %q", name, got, c.want)
		}
	}
}

func TestALeakExceedsTheTolerance(t *testing.T) {
	if tolerance.exceeds(footprint{}) {
		t.Error("the tolerance itself is refused")
	}
	for _, leak := range []footprint{{Goroutines: 20}, {Descriptors: 20}, {HeapMiB: 20}, {PrivateMiB: 100}} {
		if !leak.exceeds(footprint{}) {
			t.Errorf("%+v passes", leak)
		}
	}
}

func TestEveryPlanHasEveryKindAndSparesItsVeterans(t *testing.T) {
	const count = 32
	for seed := range uint64(200) {
		p := newPlanner(seed, seed%2 == 0)
		faults := p.plan(count)
		if !reflect.DeepEqual(faults, newPlanner(seed, seed%2 == 0).plan(count)) {
			t.Fatalf("seed %d gives two plans", seed)
		}
		for i := range faults {
			faults[i].Hit = true
		}
		if lacking := missed(p.kinds, faults); len(lacking) > 0 {
			t.Errorf("seed %d has no %q", seed, lacking)
		}
		for _, veteran := range p.spared {
			if got := outlived(veteran, faults); 2*got < count {
				t.Errorf("seed %d: %s outlives %d faults", seed, veteran, got)
			}
		}
	}
}

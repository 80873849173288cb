package routing

import (
	"math/rand/v2"
	"testing"
	"time"
)

const pool = 10_000

func worker(exports, imports bool, load Load) *Worker {
	load.FreeTokens = pool - load.HeldTokens
	return &Worker{Exports: exports, Imports: imports, MaxModelLen: pool, PoolTokens: pool, Load: load}
}

func prefill(load Load) *Worker { return worker(true, false, load) }
func decode(load Load) *Worker  { return worker(false, true, load) }

func prompt(first int32, length int) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = first + int32(i)
	}
	return tokens
}

func holding(w *Worker, tokens []int32) *Worker {
	w.Sent.Add(NewPrefix("", tokens), 0, w.PoolTokens)
	return w
}

func fleetOf(link Link, workers ...*Worker) Fleet {
	return Fleet{Workers: workers, Link: func(int, int) Link { return link }}
}

func newRouter(policy Policy) *Router {
	return &Router{Policy: policy, Rand: rand.New(rand.NewPCG(1, 2))}
}

func TestChoose(t *testing.T) {
	tokens, good := prompt(0, 1024), Link{Usable: true}
	small := prefill(Load{})
	small.PoolTokens = 100
	oneBadLink := fleetOf(good, prefill(Load{}), prefill(Load{PromptTokens: 500}), decode(Load{}))
	oneBadLink.Link = func(prefill, _ int) Link { return Link{Usable: prefill != 0} }
	oneCutOff := fleetOf(good, prefill(Load{}), decode(Load{}), decode(Load{Requests: 9}))
	oneCutOff.Link = func(_, decode int) Link { return Link{Usable: decode != 1} }
	for name, test := range map[string]struct {
		fleet Fleet
		want  Route
	}{
		"fewest queued tokens": {
			fleetOf(good, prefill(Load{PromptTokens: 900, Requests: 1}), prefill(Load{PromptTokens: 90, Requests: 9}), decode(Load{})),
			Route{Split, 1, 2, 1024},
		},
		"a held prefix outweighs a short queue": {
			fleetOf(good, holding(prefill(Load{PromptTokens: 1000}), tokens[:1000]), prefill(Load{}), decode(Load{})),
			Route{Split, 0, 2, 32},
		},
		"but not a long one": {
			fleetOf(good, holding(prefill(Load{PromptTokens: 5000}), tokens), prefill(Load{}), decode(Load{})),
			Route{Split, 1, 2, 1024},
		},
		"fewest streams":           {fleetOf(good, prefill(Load{}), decode(Load{Requests: 3}), decode(Load{Requests: 2})), Route{Split, 0, 2, 1024}},
		"free blocks":              {fleetOf(good, prefill(Load{}), decode(Load{Requests: 5}), decode(Load{Requests: 1, HeldTokens: 9500})), Route{Split, 0, 1, 1024}},
		"around a broken link":     {oneBadLink, Route{Split, 1, 2, 1024}},
		"around a cut-off decode":  {oneCutOff, Route{Split, 0, 2, 1024}},
		"a pool that is too small": {fleetOf(good, small, decode(Load{})), Route{NoPrefill, None, 1, 1024}},
		"undivided before half":    {fleetOf(good, decode(Load{}), worker(false, false, Load{Requests: 9})), Route{Undivided, None, 1, 1024}},
		"no decode":                {fleetOf(good, prefill(Load{})), Route{NoDecode, None, 0, 1024}},
		"never paired with itself": {fleetOf(good, worker(true, true, Load{})), Route{NoPrefill, None, 0, 1024}},
		"nobody":                   {fleetOf(good), Route{Nowhere, None, None, 0}},
	} {
		if got := newRouter(ByPrefix).Choose(test.fleet, Request{Known: 1024, Total: 1100, Prefix: NewPrefix("", tokens)}); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestOtherPoliciesIgnoreLoad(t *testing.T) {
	for policy, slack := range map[Policy]int{RoundRobin: 0, Random: 60} {
		router, picks := newRouter(policy), [3]int{}
		fleet := fleetOf(Link{Usable: true}, prefill(Load{PromptTokens: 9000}), prefill(Load{}), prefill(Load{}), decode(Load{}))
		for range 900 {
			picks[router.Choose(fleet, Request{Known: 1, Total: 2}).Prefill]++
		}
		for _, count := range picks {
			if count < 300-slack || count > 300+slack {
				t.Errorf("%s picked the workers %v times", policy, picks)
			}
		}
	}
}

func TestSplitAuto(t *testing.T) {
	measured := Link{Usable: true, Overhead: 50 * time.Millisecond, Tokens: 1000}
	for name, test := range map[string]struct {
		link                    Link
		tokens, queued, streams int
		held                    bool
		want                    Shape
	}{
		"nothing measured":              {link: Link{Usable: true}, tokens: 8, want: Split},
		"a short prompt among streams":  {link: measured, tokens: 8, streams: 4, want: NotWorthIt},
		"a long prompt among streams":   {link: measured, tokens: 1000, streams: 4, want: Split},
		"a long prompt, decode is idle": {link: measured, tokens: 1000, want: NotWorthIt},
		"prefill is far behind":         {link: measured, tokens: 1000, streams: 4, queued: 9000, want: NotWorthIt},
		"decode holds the prompt":       {link: measured, tokens: 1000, streams: 4, held: true, want: NotWorthIt},
	} {
		router, tokens, importer := newRouter(ByPrefix), prompt(0, test.tokens), decode(Load{Requests: test.streams})
		if router.SplitAuto = true; test.held {
			holding(importer, tokens)
		}
		fleet := fleetOf(test.link, prefill(Load{PromptTokens: test.queued, SecondsPerToken: 0.001}), importer)
		if got := router.Choose(fleet, Request{Known: test.tokens, Total: test.tokens, Prefix: NewPrefix("", tokens)}); got.Shape != test.want {
			t.Errorf("%s: %s, want %s", name, got.Shape, test.want)
		}
	}
}

func TestSent(t *testing.T) {
	var index Sent
	tokens := prompt(0, 320)
	index.Add(NewPrefix("a", tokens), 0, 1000)
	tokens[200] = -1
	if same, other := index.Match(NewPrefix("a", tokens), 0), index.Match(NewPrefix("b", tokens), 0); same != 192 || other != 0 {
		t.Errorf("matched %d tokens with the same salt and %d with another, want 192 and 0", same, other)
	}
	for i := range int32(8) {
		index.Add(NewPrefix("a", prompt(1000*(i+1), 320)), 0, 1000)
	}
	if got := index.Match(NewPrefix("a", tokens), 0); got != 0 {
		t.Errorf("%d tokens are still matched after over two pools of other prompts", got)
	}
}

func TestBalancer(t *testing.T) {
	busy, idle := Load{Running: 1, Queued: 5}, Load{}
	steady := func(workers ...*Worker) func(int) []*Worker { return func(int) []*Worker { return workers } }
	for name, test := range map[string]struct {
		fleetAt     func(second int) []*Worker
		when, donor int
	}{
		"prefill queues":        {steady(prefill(busy), decode(idle), decode(Load{Running: 3})), 10, 2},
		"decode queues":         {steady(prefill(busy), prefill(idle), decode(busy)), 10, 1},
		"both queue":            {steady(prefill(busy), prefill(busy), decode(busy), decode(busy)), 0, None},
		"the last of its side":  {steady(prefill(busy), decode(idle)), 0, None},
		"decode's KV is in use": {steady(prefill(busy), decode(Load{HeldTokens: 3000}), decode(Load{HeldTokens: 3000})), 0, None},
		"bursts": {func(second int) []*Worker {
			return []*Worker{prefill([]Load{busy, idle}[second/3%2]), decode(idle), decode(idle)}
		}, 0, None},
		"a rest after a change": {func(second int) []*Worker {
			if second < 5 {
				return []*Worker{prefill(idle), prefill(idle), decode(idle)}
			}
			return []*Worker{prefill(busy), decode(idle), decode(idle)}
		}, 35, 2},
	} {
		balancer, when, donor := Balancer{Window: 10 * time.Second}, 0, None
		for second := 0; second < 100 && donor == None; second++ {
			if donor = balancer.Observe(time.Unix(int64(second), 0), test.fleetAt(second)); donor != None {
				when = second
			}
		}
		if when != test.when || donor != test.donor {
			t.Errorf("%s: moved worker %d at %d s, want %d at %d s", name, donor, when, test.donor, test.when)
		}
	}
}

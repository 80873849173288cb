package e2e

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

// talk is the shape of conversations in which each turn sends the whole history, and then so many new tokens.
type talk struct{ conversations, turns, opening, answer, added, blockSize int }

// recordTurns returns, for each turn, every conversation's request with the reply of a worker that reuses nothing.
func (k talk) recordTurns(t *testing.T, s setup) (turns []exchange) {
	t.Helper()
	cold := s.worker(t, "--no-enable-prefix-caching")
	histories := make([][]int, k.conversations)
	for turn := range k.turns {
		requests, added := make([]body, k.conversations), k.added
		if turn == 0 {
			added = k.opening
		}
		for i := range histories {
			histories[i] = slices.Concat(histories[i], tokens(uint64(1000*turn+i), added))
			requests[i] = completion(0, 0, k.answer).with(sampled).with(body{"prompt": histories[i], "return_token_ids": true})
		}
		turns = append(turns, record(cold, requests))
		for i, reply := range turns[turn].replies {
			for _, id := range reply.firstChoice()["token_ids"].([]any) {
				histories[i] = slices.Concat(histories[i], []int{int(id.(float64))})
			}
		}
	}
	return turns
}

// fleet is workers behind two proxies, of which each request picks one at random.
type fleet struct {
	*testing.T
	proxies, workers []*process
	random           *rand.Rand
}

// startFleet starts a worker for each setup. The first half are prefill workers.
func startFleet(t *testing.T, setups ...setup) fleet {
	t.Helper()
	plain := setup{}
	if key := setups[0].clusterKey; !key.IsZero() {
		plain = plain.withClusterKey(key)
	}
	f := fleet{T: t, proxies: []*process{plain.proxy(t), plain.proxy(t)}, random: rand.New(rand.NewPCG(1, 2))}
	for i, s := range setups {
		role := map[bool]string{true: "prefill", false: "decode"}[i < len(setups)/2]
		f.workers = append(f.workers, s.launchWorker(t, "--role", role, "--proxy", f.proxies[0].Discovery, "--proxy", f.proxies[1].Discovery))
	}
	for _, worker := range f.workers {
		worker.ready()
	}
	for _, proxy := range f.proxies {
		proxy.awaitWorkers(f.workers...)
	}
	return f
}

func (f fleet) stop() {
	for _, p := range slices.Concat(f.proxies, f.workers) {
		p.terminate()
	}
	for _, p := range slices.Concat(f.proxies, f.workers) {
		<-p.Exited()
	}
}

func (f fleet) sum(name string, labels ...string) (total int) {
	f.Helper()
	for _, worker := range f.workers {
		total += int(worker.metric(name, labels...))
	}
	return total
}

func (f fleet) promptTokens(source string) int {
	f.Helper()
	return f.sum("baton_prompt_tokens_total", `source="`+source+`"`)
}

// play sends turns, from the one with the given number on. Each answer must be the cold worker's, and
// after the first turn the whole fleet may compute only a request's new tokens and one block.
func (f fleet) play(k talk, first int, turns []exchange) {
	f.Helper()
	computed, most, again := f.promptTokens("computed"), 0, int(f.workers[0].recomputedTokens())
	for turn, e := range turns {
		for i, request := range e.requests {
			got := expectAnswer(f.proxies[f.random.IntN(len(f.proxies))], e.replies[i], request)
			before := computed + again
			computed = f.promptTokens("computed")
			if first+turn == 0 {
				continue
			}
			most = max(most, computed-before)
			if computed-before > k.added+k.blockSize {
				f.Errorf("turn %d of conversation %d: %d tokens were computed, of which %d are new", first+turn, i, computed-before, k.added)
			}
			want := len(request["prompt"].([]int)) - (computed - before)
			if cached := got.field("usage", "prompt_tokens_details", "cached_tokens"); cached != float64(want) {
				f.Errorf("turn %d of conversation %d: cached_tokens = %v, want %d", first+turn, i, cached, want)
			}
		}
	}
	awaitClean(f.workers...)
	f.Logf("at most %d tokens were computed for %d new ones; from pools %d, host %d, disk %d, peers %d",
		most, k.added, f.promptTokens("cache"), f.promptTokens("host"), f.promptTokens("disk"), f.promptTokens("peer"))
}

func (f fleet) expectReuseFrom(sources ...string) {
	f.Helper()
	for _, source := range sources {
		if f.promptTokens(source) == 0 {
			f.Errorf("no prompt token came from %s", source)
		}
	}
}

// withDefaults is the claim for a fleet whose pools hold everything. A fetch is not counted as a hand-off.
func (k talk) withDefaults(t *testing.T, turns []exchange, setups ...setup) fleet {
	t.Helper()
	f := startFleet(t, setups...)
	f.play(k, 0, turns)
	f.expectReuseFrom("peer")
	if handOffs, want := f.sum("baton_kv_transfers_total"), 2*k.conversations*k.turns; handOffs != want {
		t.Errorf("the two ends counted %d hand-offs, want %d", handOffs, want)
	}
	return f
}

// withSmallPools is the claim for pools of so many blocks over a host tier.
func (k talk) withSmallPools(t *testing.T, turns []exchange, blocks int, setups ...setup) {
	t.Helper()
	if workingSet := k.conversations * (k.opening + k.turns*k.answer + (k.turns-1)*k.added) / k.blockSize; 3*blocks*len(setups) > workingSet {
		t.Fatalf("%d pools of %d blocks are over a third of %d", len(setups), blocks, workingSet)
	}
	var small []setup
	for _, s := range setups {
		small = append(small, s.withFlags("--num-gpu-blocks-override", strconv.Itoa(blocks), "--max-num-batched-tokens", "32", "--kv-offloading-size", "0.02"))
	}
	f := startFleet(t, small...)
	f.play(k, 0, turns)
	f.expectReuseFrom("host", "peer")
}

// acrossARestart is the claim for disk tiers, when every process is restarted before the last turn.
func (k talk) acrossARestart(t *testing.T, turns []exchange, setups ...setup) {
	t.Helper()
	var withDisks []setup
	for _, s := range setups {
		withDisks = append(withDisks, s.withClusterKey(ourKey).withFlags("--kv-offloading-dir", t.TempDir(), "--kv-offloading-dir-size", "0.1"))
	}
	last := len(turns) - 1
	f := startFleet(t, withDisks...)
	f.play(k, 0, turns[:last])
	f.stop()
	f = startFleet(t, withDisks...)
	f.play(k, last, turns[last:])
	f.expectReuseFrom("disk", "peer")
}

func TestNoTurnIsComputedTwice(t *testing.T) {
	t.Parallel()
	k := talk{conversations: 3, turns: 3, opening: 100, answer: 40, added: 20, blockSize: blockTokens}
	k.withDefaults(t, k.recordTurns(t, setup{}), make([]setup, 4)...)
}

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/baton-serving/baton/internal/testkit/testbinary"
)

var (
	sendTypes = []string{"PUT_ASYNC", "PUT", "GET"}
	sampled   = body{"temperature": 1.3, "seed": 1<<62 + 1, "top_k": 200, "top_p": 0.98}
	penalised = body{"repetition_penalty": 1.3, "frequency_penalty": 0.5, "presence_penalty": 0.4}
)

// variedRequests covers block edges, chunking, shared prefixes, every sampling
// feature and both APIs. No prompt is longer than longest.
func variedRequests(seed uint64, longest, maxTokens int) []body {
	chat := body{
		"messages":   []body{{"role": "user", "content": fmt.Sprint("What is the capital of France? ", seed)}},
		"max_tokens": maxTokens, "logprobs": true, "top_logprobs": 3, "temperature": 0,
	}
	return []body{
		completion(seed, longest, maxTokens),
		completion(seed, longest/2, maxTokens).with(streamed), // a prefix of the one before
		completion(seed+1, 1, maxTokens),
		completion(seed+2, 32, 2),
		completion(seed+3, 17, maxTokens).with(sampled).with(penalised).with(streamed),
		completion(seed+4, 47, maxTokens).with(sampled).with(body{"n": 2}),
		completion(seed+5, 15, maxTokens).with(body{"prompt": []string{fmt.Sprint(seed, " Once upon"), "The capital of France is"}}),
		chat,
		chat.with(sampled).with(streamed).with(body{"ignore_eos": true}),
	}
}

// exchange is requests with a colocated worker's replies to them, one at a time.
type exchange struct {
	requests []body
	replies  []reply
}

func record(reference *process, requests []body) exchange {
	reference.t.Helper()
	e := exchange{requests: requests}
	for _, request := range requests {
		e.replies = append(e.replies, reference.mustPost(request))
	}
	return e
}

// replay sends the requests, one after another or all at once, and says how the answers differ.
func (e exchange) replay(to *process, atOnce bool) error {
	faults := make([]error, len(e.requests))
	var all sync.WaitGroup
	for i, request := range e.requests {
		all.Go(func() { faults[i] = to.post(request).differsFrom(e.replies[i]) })
		if !atOnce {
			all.Wait()
		}
	}
	all.Wait()
	return errors.Join(faults...)
}

// workload is the same-answer test's requests: some sent alone, more under load.
type workload struct{ alone, underLoad exchange }

func recordWorkload(reference *process, longest, maxTokens, rounds int) workload {
	reference.t.Helper()
	var load []body
	for round := range uint64(rounds) {
		load = append(load, variedRequests(100*(round+1), longest, maxTokens)...)
	}
	return workload{record(reference, variedRequests(0, longest, maxTokens)), record(reference, load)}
}

// sameAnswer is the test of the hand-off: c gives the reference's answers, and
// its counters show that decode imported each prompt by connector and computed no more than it must.
func (w workload) sameAnswer(c cluster, connector string) error {
	c.proxy.t.Helper()
	if err := errors.Join(w.alone.replay(c.proxy, false), w.underLoad.replay(c.proxy, true)); err != nil {
		return err
	}
	c.proxy.awaitMetric(0, "baton_proxy_requests_in_flight")
	awaitClean(c.prefill, c.decode)
	var faults []error
	expect := func(holds bool, format string, args ...any) {
		if !holds {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	computed, imported, cached := c.decode.promptTokens("computed"), c.decode.promptTokens("transfer"), c.decode.promptTokens("cache")
	choices := c.proxy.metric("baton_proxy_requests_total")
	expect(computed == choices*c.decode.recomputedTokens(), "decode computed %v prompt tokens", computed)
	expect(imported > 0 && cached > 0, "decode imported %v prompt tokens and had %v", imported, cached)
	prompts := c.prefill.promptTokens("computed") + c.prefill.promptTokens("cache")
	expect(prompts == imported+cached+computed, "prefill had %v prompt tokens and decode %v", prompts, imported+cached+computed)

	firstTokens := c.prefill.metric("vllm:generation_tokens_total")
	expect(firstTokens == choices, "prefill sampled %v tokens for %v choices", firstTokens, choices)
	label := `connector="` + connector + `"`
	sent := c.prefill.metric("baton_kv_transfer_bytes_total", label)
	for _, worker := range []*process{c.prefill, c.decode} {
		ok, moved := worker.metric("baton_kv_transfers_total", `outcome="ok"`), worker.metric("baton_kv_transfer_bytes_total", label)
		expect(ok == choices, "%v of %v transfers were ok at %s", ok, choices, worker.Name)
		expect(moved > 0 && moved == sent, "%v bytes were sent by %s and %v counted at %s", sent, connector, moved, worker.Name)
	}
	return errors.Join(faults...)
}

// batchedDifferently returns two workers whose batch sizes and thread counts differ from each other's and from the reference's.
func batchedDifferently(s setup) (prefill, decode setup) {
	return s.withFlags("--max-num-batched-tokens", "53", "--threads", "2"), s.withFlags("--max-num-seqs", "7")
}

func TestClusterAnswersAsOneWorkerDoes(t *testing.T) {
	t.Parallel()
	recordWorkload(setup{}.worker(t), 600, 20, 3).overEachConnector(t, setup{})
}

func (w workload) overEachConnector(t *testing.T, model setup) {
	for _, connector := range []string{"zmq", "shm"} {
		for _, sendType := range sendTypes {
			t.Run(connector+"/"+sendType, func(t *testing.T) {
				skipWhereMissing(t, connector)
				prefill, decode := batchedDifferently(model.withFlags("--connector", connector, "--send-type", sendType))
				if err := w.sameAnswer(startCluster(t, prefill, decode), connector); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

// No checksum and no status code would show any of these faults.
func TestSameAnswerFailsWithAPlantedFault(t *testing.T) {
	t.Parallel()
	const wrongAnswer = "the answer differs from the reference"
	binary := buildWithFaults(t)
	// The faults are in layer 1 of the hand-off, which in the recurrent model is its state.
	for name, test := range map[string]struct {
		model    setup
		symptoms map[string]string
	}{
		"tiny":      {setup{}, map[string]string{"drop-layer": wrongAnswer, "swap-heads": wrongAnswer, "recompute": "decode computed"}},
		"recurrent": {recurrentModel(t), map[string]string{"drop-layer": wrongAnswer, "swap-heads": wrongAnswer}},
	} {
		work, faulty := recordWorkload(test.model.worker(t), 100, 4, 1), test.model
		faulty.binary = binary
		for fault, symptom := range test.symptoms {
			t.Run(name+"/"+fault, func(t *testing.T) {
				c := startCluster(t, test.model.withRanks(4), faulty.withRanks(2).withFlags("--connector", "zmq").withEnv("PLANTED_FAULT="+fault))
				if err := work.sameAnswer(c, "zmq"); err == nil || !strings.Contains(err.Error(), symptom) {
					t.Errorf("the test of the hand-off said %v, want %q", err, symptom)
				}
			})
		}
	}
	t.Run("accept-draft", func(t *testing.T) { expectAWrongDraftToShow(t, setup{binary: binary}) })
}

// buildWithFaults builds a baton with faults planted, so that the product needs no hooks for them.
func buildWithFaults(t *testing.T) string {
	t.Helper()
	dir, replaced := t.TempDir(), body{}
	for file, at := range map[string]struct{ anchor, fault string }{
		"promptkv.go": {"WriteBlocks(layer, first, count int, src []byte) error {\n", `if os.Getenv("PLANTED_FAULT") == "drop-layer" && layer == 1 { return nil }
			if size := p.layout.PageBytes / p.layout.Pages[layer].Heads; os.Getenv("PLANTED_FAULT") == "swap-heads" && layer == 1 {
				src = slices.Concat(src[size:2*size], src[:size], src[2*size:])
			}`},
		"handoff.go": {"Imported(sameNumerics bool) {\n", `if os.Getenv("PLANTED_FAULT") == "recompute" { j.Unpin(); return }`},
		"draft.go":   {"drawn []sampler.Drawn) (count int) {\n", `if os.Getenv("PLANTED_FAULT") == "accept-draft" { drawn[0].Token = drafts[0] }`},
	} {
		original, _ := filepath.Abs("../internal/engine/" + file)
		source, err := os.ReadFile(original)
		if err != nil || !strings.Contains(string(source), at.anchor) {
			t.Fatalf("%s no longer has %q: %v", original, at.anchor, err)
		}
		plant := strings.NewReplacer("import (\n", "import (\n\"os\"\n", at.anchor, at.anchor+at.fault+"\n")
		writeFiles(t, dir, map[string]string{file: plant.Replace(string(source))})
		replaced[original] = filepath.Join(dir, file)
	}
	writeFiles(t, dir, map[string]string{"overlay.json": string(encode(body{"Replace": replaced}))})
	binary, err := testbinary.Build(dir, "-overlay", filepath.Join(dir, "overlay.json"))
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func TestPreemptedRequestsGiveTheSameAnswer(t *testing.T) {
	t.Parallel()
	testPreemption(t, setup{})
}

func testPreemption(t *testing.T, model setup) {
	var requests []body
	for seed := range uint64(8) {
		requests = append(requests, completion(seed, 40, 150).with(body{"temperature": 1, "seed": seed}))
	}
	reference := record(model.worker(t), requests)
	tight := model.withFlags("--num-gpu-blocks-override", "24")
	c := startCluster(t, tight, tight)
	// On a busy host the requests may reach decode too far apart to fill its pool.
	eventually(t, func() error {
		if err := reference.replay(c.proxy, true); err != nil {
			t.Fatal(err)
		}
		if c.decode.metric("vllm:num_preemptions_total") == 0 {
			return errors.New("nothing was preempted")
		}
		return nil
	})
	awaitClean(c.prefill, c.decode)
}

func TestWorkersThatBothExportAndImportDoNotDeadlock(t *testing.T) {
	t.Parallel()
	var requests []body
	for seed := range uint64(24) {
		requests = append(requests, completion(seed, 100, 4))
	}
	reference, proxy := record(setup{}.worker(t), requests), setup{}.proxy(t)
	// Each pool holds just one prompt.
	both := setup{}.withFlags("--role", "both", "--proxy", proxy.Discovery, "--num-gpu-blocks-override", "8")
	a, b := both.worker(t), both.worker(t)
	proxy.awaitWorkers(a, b)
	if err := reference.replay(proxy, true); err != nil {
		t.Error(err)
	}
	awaitClean(a, b)
}

func TestRequestsThatEndEarly(t *testing.T) {
	t.Parallel()
	reference, c := setup{}.worker(t), startCluster(t, setup{}, setup{})
	story := body{"prompt": "The capital of France is", "max_tokens": 1000, "temperature": 0, "logprobs": 1}
	for _, test := range []struct {
		request body
		tokens  float64
	}{
		{completion(1, 300, 1), 1},
		{completion(1, 300, 2), 2},
		{story.with(body{"stop": "P"}), 1},
		{story.with(body{"stop": []string{". The"}}).with(streamed), 3},
	} {
		got := expectAnswer(c.proxy, reference.mustPost(test.request), test.request)
		if count := got.field("usage", "completion_tokens"); count != test.tokens {
			t.Errorf("%v tokens, want %v", count, test.tokens)
		}
	}
	for seed := range uint64(30) {
		c.proxy.mustPost(completion(10+seed, 200, 1))
	}
	awaitClean(c.prefill, c.decode)
	c.decode.awaitTransfers(0, "recomputed") // a hand-off that is cancelled has not failed
	if cached := c.proxy.mustPost(completion(1, 300, 2)).field("usage", "prompt_tokens_details", "cached_tokens"); cached != 288.0 {
		t.Errorf("cached_tokens = %v, want the 18 whole blocks", cached)
	}
}

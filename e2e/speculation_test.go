package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/model/tinymodel"
)

func (s setup) speculating(config string) setup { return s.withFlags("--speculative-config", config) }

const (
	byNGrams     = `{"method": "ngram"}`
	byDraftModel = `{"model": "` + tinymodel.Name + `", "quantization": "int8"}`
)

// drafts counts the draft tokens that a worker has accepted and rejected.
func (p *process) drafts() (accepted, rejected float64) {
	p.t.Helper()
	accepted = p.metric("vllm:spec_decode_num_accepted_tokens_total")
	return accepted, p.metric("vllm:spec_decode_num_draft_tokens_total") - accepted
}

// untilDrafted repeats work until the worker has both accepted and rejected drafts. Their number goes by the
// clock, so on a busy host one round may have none. A draft model here is a copy of the served one, and need not err.
func (p *process) untilDrafted(work func() error) {
	p.t.Helper()
	eventually(p.t, func() error {
		if err := work(); err != nil {
			p.t.Fatal(err)
		}
		if accepted, rejected := p.drafts(); accepted == 0 || (rejected == 0 && slices.Contains(p.setup.flags, byNGrams)) {
			return fmt.Errorf("%s accepted %v draft tokens and rejected %v", p.Name, accepted, rejected)
		}
		return nil
	})
}

// randomRequests draws on every field that bears on a token or on where the output ends. The prompts repeat what the tiny model likes to say.
func randomRequests(seed uint64, count int) (requests []body) {
	const story = "The capital of France is Paris. The capital of Italy is Rome. The capital of France is"
	random := rand.New(rand.NewPCG(seed, 0))
	for range count {
		request := body{"prompt": story, "logprobs": 2, "echo": random.IntN(4) == 0}
		if random.IntN(2) == 0 {
			request = chatOf("user", story+" Who are you?").with(body{"logprobs": true, "top_logprobs": 2})
		}
		request = request.with(body{"max_tokens": 20 + random.IntN(40), "temperature": []float64{0, 0, 0.5, 1.2}[random.IntN(4)], "seed": random.Int64()})
		for _, field := range []body{
			{"ignore_eos": true}, {"ignore_eos": true}, {"min_tokens": 20}, {"n": 2}, streamed,
			{"top_k": 3}, {"top_p": 0.7}, {"min_p": 0.2}, {"repetition_penalty": 1.05}, {"frequency_penalty": 0.1, "presence_penalty": 0.2},
			{"logit_bias": body{"300": 12, "301": 12}}, {"stop": []string{"France is", "model."}, "include_stop_str_in_output": true}, {"stop_token_ids": []int{301}},
			{"structured_outputs": body{"regex": `( The capital of (France|Italy) is (Paris|Rome)\.){4}`}},
			{"structured_outputs": body{"json": body{"type": "array", "minItems": 6, "items": body{"enum": []string{"Paris", "Rome"}}}}},
			{"skip_special_tokens": false}, {"priority": 1}, {"cache_salt": "other"},
		} {
			if random.IntN(5) == 0 {
				request = request.with(field)
			}
		}
		requests = append(requests, request)
	}
	return requests
}

func TestSpeculationChangesNoResponse(t *testing.T) {
	t.Parallel()
	// The last request runs into the model's length.
	short := setup{}.withFlags("--max-model-len", "160")
	work := record(short.worker(t), append(randomRequests(1, 24), body{"prompt": strings.Repeat("one two ", 20), "max_tokens": nil, "temperature": 0, "ignore_eos": true}))
	for _, config := range []string{byNGrams, byDraftModel} {
		worker := short.speculating(config).worker(t)
		worker.untilDrafted(func() error { return errors.Join(work.replay(worker, false), work.replay(worker, true)) })
		awaitClean(worker)
	}
}

// expectAWrongDraftToShow is for a build with faults planted.
func expectAWrongDraftToShow(t *testing.T, faulty setup) {
	t.Helper()
	work, worker := record(setup{}.worker(t), randomRequests(1, 8)), faulty.speculating(byNGrams).withEnv("PLANTED_FAULT=accept-draft").worker(t)
	eventually(t, func() error {
		if err := work.replay(worker, false); err == nil || !strings.Contains(err.Error(), "the answer differs from the reference") {
			return errors.Join(errors.New("no answer differs although wrong drafts are accepted"), err)
		}
		return nil
	})
}

func TestSpeculationChangesNoReasoningOrCall(t *testing.T) {
	t.Parallel()
	model, chat := scripted(t), dialects[0]
	plain, worker := model.worker(t), model.speculating(byNGrams).worker(t)
	lookedUp := chat.mustAsk(plain, askWeather)
	turns := []turn{
		askWeather, askWeather.edited(func(t *turn) { t.strict = true }), askWeather.edited(func(t *turn) { t.forced = true }),
		askWeather.edited(func(t *turn) { t.budget = 3 }), askWeather.edited(func(t *turn) { t.earlier, t.result, t.schema = &lookedUp, "sleet", forecast }),
	}
	worker.untilDrafted(func() error {
		for _, turn := range turns {
			if diff := cmp.Diff(chat.mustAsk(plain, turn), chat.mustAsk(worker, turn)); diff != "" {
				return fmt.Errorf("%+v (-want +got):\n%s", turn, diff)
			}
		}
		return nil
	})
}

func TestWorkersThatSpeculateAndOthersContinueEachOthersStreams(t *testing.T) {
	t.Parallel()
	stream := completion(1, 60, 400).with(streamed).with(body{"temperature": 0.4, "seed": 3})
	want := setup{}.worker(t).mustPost(stream)
	// This prefill worker would fail to start if it looked for its draft model.
	c := startCluster(t, setup{}.speculating(`{"model": "no/such-model"}`), holdable.speculating(`{"method": "eagle3", "model": "no/such-head"}`))
	c.prefill.awaitLog("loads no draft model")
	c.decode.awaitLog("drafts by n-grams", "eagle3")
	for _, next := range []setup{holdable, holdable.speculating(byNGrams)} {
		c.decode.hold()
		running, spare := c.proxy.openHeld(stream), next.join(c.proxy, "decode")
		c.proxy.awaitWorkers(c.prefill, c.decode, spare)
		c.decode.kill()
		if err := running.finish().differsFrom(want); err != nil {
			t.Fatal(err)
		}
		if imported, computed := spare.promptTokens("transfer"), spare.promptTokens("computed"); imported == 0 || computed != 0 {
			t.Errorf("the stream went on with %v prompt tokens imported and %v computed", imported, computed)
		}
		c.decode = spare
		awaitClean(c.prefill, c.decode)
		c.proxy.awaitWorkers(c.prefill, c.decode)
	}
	c.decode.untilDrafted(func() error { return c.proxy.post(stream).differsFrom(want) })
}

func TestGPUSpeculationChangesNoResponse(t *testing.T) {
	t.Parallel()
	gpu, _ := gpus(t)
	small := windowedExperts(t, 8)
	gpu.model, gpu.flags = small.model, append(gpu.withFlags(small.flags...).flags, "--batch-invariant")
	// The interpreter is slow, and a bias soon makes any model repeat itself.
	request := completion(1, 6, 14).with(body{"temperature": 2, "seed": 2, "frequency_penalty": 2, "logit_bias": body{"5": 100, "6": 100}})
	work := record(gpu.worker(t), []body{completion(2, 6, 8), request})
	for _, config := range []string{byNGrams, fmt.Sprintf(`{"model": %q}`, small.model)} {
		worker := gpu.speculating(config).worker(t)
		worker.untilDrafted(func() error { return work.replay(worker, false) })
	}
}

func TestAMistakeInTheSpeculativeConfigStopsStartUp(t *testing.T) {
	t.Parallel()
	larger := architecture(t, "LlamaForCausalLM", `"vocab_size": 4096`).model
	respelled := editedModel(t, "tokenizer.json", func(text string) string { return strings.ReplaceAll(text, "<|im_start|>", "<|begin|>") })
	for flags, words := range map[string]string{
		`--speculative-config {"methd":"ngram"}`:        `--speculative-config: unknown key "methd"`,
		`--spec-model baton-tiny -sc.quantization in4`:  `draft model: quantization "in4"`,
		"-sc.method draft_model -sc.model " + larger:    "another vocabulary than the served model: it has 4096 tokens",
		"-sc.method draft_model -sc.model " + respelled: `is "<|begin|>", not "<|im_start|>"`,
	} {
		if err := (setup{}).failsToStart(t, "serve baton-tiny --port 0 "+flags, words); err != nil {
			t.Error(err)
		}
	}
}

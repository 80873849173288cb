package e2e

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/testkit/standin"
)

var rankCounts = []int{1, 2, 4, 8}

func (s setup) withRanks(ranks int) setup { return s.withFlags("-tp", strconv.Itoa(ranks)) }

// shardedModels have eight query heads and two KV heads, so four ranks or more hold replicas.
func shardedModels(t *testing.T) map[string]setup {
	t.Helper()
	const shape = `"num_hidden_layers": 2, "hidden_size": 64, "head_dim": 32, "intermediate_size": 64, "num_attention_heads": 8, "num_key_value_heads": 2`
	const experts = shape + `, "num_local_experts": 8, "num_experts_per_tok": 2`
	return map[string]setup{
		"dense":     architecture(t, "Qwen3ForCausalLM", shape),
		"experts":   architecture(t, "MixtralForCausalLM", experts),
		"windowed":  architecture(t, "GptOssForCausalLM", experts+`, "model_type": "gpt_oss", "sliding_window": 24`),
		"quantized": architecture(t, "LlamaForCausalLM", shape+`, "quantization_config": {"quant_method": "fp8", "weight_block_size": [16, 32]}`),
	}
}

// handOff is a request whose prompt no other has, and its reference answer.
func handOff(reference *process, seed, promptTokens, maxTokens int) exchange {
	reference.t.Helper()
	return record(reference, []body{completion(uint64(seed), promptTokens, maxTokens).with(sampled)})
}

func TestEveryPairOfSizesAnswersAsOneDeviceDoes(t *testing.T) {
	t.Parallel()
	for name, s := range shardedModels(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testEveryPairOfSizes(t, s, map[bool]string{true: "zmq", false: "shm"}[name == "dense" || name == "windowed"])
		})
	}
}

// Each proxy has one worker of each side, and each worker serves four proxies.
func testEveryPairOfSizes(t *testing.T, s setup, connector string) {
	const promptTokens = 70
	skipWhereMissing(t, connector)
	var proxies [4][4]*process
	var prefills, decodes [4]setup
	for i, ranks := range rankCounts {
		prefills[i] = s.withRanks(ranks).withFlags("--role", "prefill", "--connector", connector, "--max-num-batched-tokens", "29")
		decodes[i] = s.withRanks(ranks).withFlags("--role", "decode", "--connector", connector, "--enable-expert-parallel")
	}
	for p := range proxies {
		for d := range proxies[p] {
			proxies[p][d] = setup{}.proxy(t)
			prefills[p], decodes[d] = prefills[p].withFlags("--proxy", proxies[p][d].Discovery), decodes[d].withFlags("--proxy", proxies[p][d].Discovery)
		}
	}
	var prefill, decode [4]*process
	for i := range rankCounts {
		prefill[i], decode[i] = prefills[i].launchWorker(t), decodes[i].launchWorker(t)
	}
	reference := s.worker(t)
	for _, worker := range append(prefill[:], decode[:]...) {
		worker.ready()
	}
	for p := range proxies {
		for d, proxy := range proxies[p] {
			proxy.awaitWorkers(prefill[p], decode[d])
			if err := handOff(reference, 4*p+d, promptTokens, 8).replay(proxy, false); err != nil {
				t.Errorf("from %d ranks to %d: %v", rankCounts[p], rankCounts[d], err)
			}
		}
	}
	for d, worker := range decode {
		worker.awaitMetric(float64(rankCounts[d]), "baton_tensor_parallel_size")
		worker.expectImported(connector, 4, promptTokens)
	}
}

func TestUnequalSizesGiveTheSameAnswerUnderLoad(t *testing.T) {
	t.Parallel()
	s := shardedModels(t)["windowed"].withFlags("--block-size", "8")
	reference := s.worker(t)
	work := recordWorkload(reference, 100, 6, 1)
	if err := work.sameAnswer(startCluster(t, s.withRanks(4).withFlags("--connector", "zmq"), s.withRanks(2)), "zmq"); err != nil {
		t.Error(err)
	}
}

func TestAStreamGoesOnAtAnotherSize(t *testing.T) {
	t.Parallel()
	s := shardedModels(t)["experts"]
	request := longStream.with(body{"max_tokens": heldLength})
	want := s.worker(t).mustPost(request)
	c := startCluster(t, s.withRanks(2), s.withRanks(4).holdable())
	c.decode.hold()
	running := c.proxy.openHeld(request)
	spare := s.join(c.proxy, "decode")
	c.proxy.awaitWorkers(c.prefill, c.decode, spare)
	c.decode.kill()
	if err := running.finish().differsFrom(want); err != nil {
		t.Error(err)
	}
	if imported, computed := spare.promptTokens("transfer"), spare.promptTokens("computed"); imported == 0 || computed != 0 {
		t.Errorf("the stream went on with %v tokens imported and %v computed", imported, computed)
	}
}

func TestAGPUSizeThatCannotWorkNamesOneThatCan(t *testing.T) {
	t.Parallel()
	if standin.Real() {
		t.Skip("this describes hosts to the stand-ins")
	}
	standin.Use(t)
	gpus := setup{}.withEnv("BATON_LIBCUDA="+os.Getenv("BATON_LIBCUDA"), "STANDIN_DEVICES=2", "STANDIN_MEMORY_MIB=256")
	const serve = "serve --port 0 --device cuda --max-num-batched-tokens 256 --load-format dummy "
	large := editedModel(t, "config.json", strings.NewReplacer(`"vocab_size": 1024`, `"vocab_size": 2000000`).Replace)
	if err := errors.Join(
		gpus.failsToStart(t, serve+"baton-tiny -tp 4", "the sizes that would work are [1 2]"),
		gpus.withEnv("STANDIN_PEER_ACCESS=0").failsToStart(t, serve+"baton-tiny -tp 2", "peer access"),
		gpus.failsToStart(t, serve+large, "the smallest --tensor-parallel-size that fits is 4"),
	); err != nil {
		t.Error(err)
	}
}

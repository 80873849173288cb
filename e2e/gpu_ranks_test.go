package e2e

import (
	"fmt"
	"testing"

	"github.com/baton-serving/baton/internal/testkit/standin"
)

// gpuGroups is gpus for workers of several ranks. On the stand-ins each rank has a GPU
// of its own. On hardware the ranks of a worker share one, so that any host will do.
func gpuGroups(t *testing.T) (first, second setup) {
	t.Helper()
	first, second = gpus(t)
	if standin.Real() {
		return first.withEnv("BATON_RANKS_SHARE_GPU=1"), second.withEnv("BATON_RANKS_SHARE_GPU=1")
	}
	return first.withEnv("STANDIN_DEVICES=16", "CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7"),
		second.withEnv("STANDIN_DEVICES=16", "CUDA_VISIBLE_DEVICES=8,9,10,11,12,13,14,15")
}

// gpuHandOff is a connector between GPU workers of two sizes, and the transport that it must take.
type gpuHandOff struct {
	connector, transport      string
	prefillRanks, decodeRanks int
}

func (h gpuHandOff) String() string {
	return fmt.Sprintf("%s/%d-to-%d", h.connector, h.prefillRanks, h.decodeRanks)
}

func (h gpuHandOff) test(t *testing.T, model setup) {
	// The prompt takes two steps of prefill, and its first block has left a window of 24.
	const promptTokens, maxTokens = 33, 3
	first, second := gpuGroups(t)
	model = model.withFlags("--block-size", "8", "--connector", h.connector)
	want := handOff(model.on(first).worker(t, "--enforce-eager"), 1, promptTokens, maxTokens)
	c := startCluster(t,
		model.on(first).withRanks(h.prefillRanks).withFlags("--max-num-batched-tokens", "20"),
		model.on(second).withRanks(h.decodeRanks).withFlags("--enable-expert-parallel"))
	if err := want.replay(c.proxy, false); err != nil {
		t.Error(err)
	}
	for worker, ranks := range map[*process]int{c.prefill: h.prefillRanks, c.decode: h.decodeRanks} {
		worker.awaitMetric(float64(ranks), "baton_tensor_parallel_size")
		worker.awaitMetric(1, "baton_kv_links", `connector="`+h.connector+`"`, `transport="`+h.transport)
		worker.awaitTransfers(1, "ok")
	}
	c.decode.expectImported(h.connector, 1, promptTokens)
}

func TestGPUsOfUnequalSizesAnswerAsOneGPUDoes(t *testing.T) {
	t.Parallel()
	models := shardedModels(t)
	for name, h := range map[string]gpuHandOff{
		"dense": {"nccl", "", 1, 8}, "experts": {"shm", "cuda-ipc", 2, 4}, "windowed": {"nccl", "", 4, 2}, "quantized": {"zmq", "tcp", 2, 1},
	} {
		t.Run(fmt.Sprint(name, "/", h), func(t *testing.T) {
			t.Parallel()
			h.test(t, models[name])
		})
	}
}

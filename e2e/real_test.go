//go:build realmodel

package e2e

import (
	"os"
	"testing"

	"github.com/baton-serving/baton/internal/model/hub"
)

const smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

// downloaded fills the cache, which the processes then use offline.
// BATON_TEST_MODEL may name a folder with SmolLM2, for a host that has no hub.
func downloaded(t *testing.T, model string) setup {
	t.Helper()
	if folder := os.Getenv("BATON_TEST_MODEL"); folder != "" && model == smolLM {
		return setup{model: folder}
	}
	if _, err := hub.Resolve(t.Context(), model, hub.Options{}); err != nil {
		t.Fatal(err)
	}
	return setup{model: model}
}

func TestRealVLLMCommandLines(t *testing.T) {
	const model = "distilbert/distilgpt2"
	runVLLMCommandLines(t, downloaded(t, model), model)
}

func TestRealClusterAnswersAsOneWorkerDoes(t *testing.T) {
	s := downloaded(t, smolLM)
	work := recordWorkload(s.worker(t), 300, 8, 1)
	for _, sendType := range sendTypes {
		t.Run(sendType, func(t *testing.T) {
			prefill, decode := batchedDifferently(s.withFlags("--connector", "zmq", "--send-type", sendType))
			if err := work.sameAnswer(startCluster(t, prefill, decode), "zmq"); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestRealWorkerStaysWithinItsMemory(t *testing.T) {
	needsLinux(t)
	const weights, pool, allowance = 269e6, 48e6, 150e6
	worker := downloaded(t, smolLM).worker(t, "--threads", "0", "--kv-cache-memory-bytes", "48m")
	if err := record(worker, []body{completion(1, 2000, 20)}).replay(worker, false); err != nil {
		t.Fatal(err)
	}
	peak := float64(worker.peakBytes())
	t.Logf("peak memory: %.0f MB", peak/1e6)
	if limit := 1.2*weights + pool + allowance; peak > limit {
		t.Errorf("peak memory is over %.0f MB", limit/1e6)
	}
}

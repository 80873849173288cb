//go:build state

package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/plan/costmodel"
)

func TestStateOverEachConnector(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		recordWorkload(model.worker(t, "--no-enable-prefix-caching"), 300, 20, 2).overEachConnector(t, model)
	})
}

func TestStateInChunksOfAnySize(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		work := recordWorkload(model.worker(t, "--no-enable-prefix-caching"), 100, 20, 1)
		for _, chunk := range []int{1, 2, 7, blockTokens, blockTokens + 1} {
			t.Run(strconv.Itoa(chunk), func(t *testing.T) {
				s := model.withFlags("--connector", "zmq", "--max-num-batched-tokens", strconv.Itoa(chunk), "--max-num-seqs", strconv.Itoa(chunk))
				if err := work.sameAnswer(startCluster(t, s, s), "zmq"); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

// The second time, decode may have every block of a prompt, and lack only its state.
func TestStateAtTheEdgesOfBlocks(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		var requests []body
		for _, length := range []int{1, 2, 15, 16, 17, 32, 33, 64, 65} {
			requests = append(requests, completion(uint64(length), length, 18))
		}
		want, s := record(model.worker(t, "--no-enable-prefix-caching"), requests), model.withFlags("--connector", "zmq")
		if err := (workload{want, want}).sameAnswer(startCluster(t, s, s), "zmq"); err != nil {
			t.Error(err)
		}
		p := startPair(t, model, setup{}, setup{})
		for range 2 {
			for i, request := range requests {
				expectAnswer(p.decode, want.replies[i], request.with(p.prefill.mustPost(request.with(prefillLeg(nil))).handoff()))
			}
		}
		p.decode.awaitTransfers(float64(2*len(requests)), "ok")
		p.decode.awaitMetric(float64(2*len(requests)), "baton_prompt_tokens_total", `source="computed"`)
	})
}

func TestStateThroughTrouble(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		t.Run("shm", func(t *testing.T) { testTrouble(t, model, "shm") })
		t.Run("fp8 under a key", func(t *testing.T) {
			testTrouble(t, model.withFlags("--kv-cache-dtype", "fp8").withClusterKey(ourKey), "zmq")
		})
		t.Run("many preemptions", func(t *testing.T) { testPreemption(t, model) })
	})
}

func TestStateBetweenEveryPairOfSizes(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		for _, connector := range []string{"zmq", "shm"} {
			t.Run(connector, func(t *testing.T) { testEveryPairOfSizes(t, model, connector) })
		}
	})
}

func TestStateWithOtherRouters(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		t.Run("used and foreign ids", func(t *testing.T) { testOtherRouters(t, model) })
		t.Run("an expired id", func(t *testing.T) { testExpiry(t, model, setup{}.withBlocks(model.worker(t).blocksFor(8, 1))) })
		t.Run("Mooncake's style", func(t *testing.T) { testMooncakesStyle(t, model) })
		t.Run("damage", func(t *testing.T) { testDamage(t, model) })
	})
}

func TestStateComesFromTiersAndPeers(t *testing.T) {
	k := talk{conversations: 30, turns: 3, opening: 100, answer: 40, added: 20, blockSize: blockTokens}
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		turns, setups := k.recordTurns(t, model), []setup{model, model.withRanks(4), model.withRanks(2), model}
		t.Run("defaults", func(t *testing.T) { k.withDefaults(t, turns, setups...) })
		t.Run("small pools", func(t *testing.T) { k.withSmallPools(t, turns, model.worker(t).blocksFor(17, 3), setups...) })
		t.Run("restart", func(t *testing.T) { k.acrossARestart(t, turns, setups...) })
	})
}

func TestStateOnGPUs(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		t.Run("trouble", func(t *testing.T) { testTroubleOnGPUs(t, model, model.worker(t, "--block-size", "8").tightBlocks()) })
		for _, h := range []gpuHandOff{{"nccl", "", 1, 8}, {"nccl", "", 4, 2}, {"shm", "cuda-ipc", 2, 4}, {"shm", "cuda-ipc", 8, 1}, {"zmq", "tcp", 2, 1}} {
			t.Run(fmt.Sprint(h), func(t *testing.T) { h.test(t, model) })
		}
		t.Run("with a CPU", func(t *testing.T) { testGPUWithCPU(t, model) })
	})
}

func TestStateIsCalibrated(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) {
		file := filepath.Join(t.TempDir(), "calibration.json")
		model.mustRun(t, append(strings.Fields("plan --calibrate --rounds 1 --load-format dummy --kv-cache-memory-bytes 2M --input-len 100 --output-len 8 --num-prompts 20 --request-rate 1 --calibration"),
			file, model.model)...)
		calibration, err := costmodel.Load(file)
		if state := model.worker(t).blocksFor(0, 1) * blockTokens; err != nil || calibration.KVBytesPerToken != 256 || calibration.StateTokens != state {
			t.Errorf("a token has %v bytes, and a state is %d tokens (%v)", calibration.KVBytesPerToken, calibration.StateTokens, err)
		}
	})
}

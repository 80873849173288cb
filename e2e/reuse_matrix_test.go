//go:build reuse

package e2e

import (
	"fmt"
	"testing"
)

func TestReuseForEveryKindOfModelAndSize(t *testing.T) {
	k := talk{conversations: 24, turns: 3, opening: 100, answer: 40, added: 20, blockSize: blockTokens}
	models := shardedModels(t)
	// Each pool has room for one conversation.
	for name, test := range map[string]struct {
		blocks    int
		connector string
	}{"dense": {18, "auto"}, "experts": {18, "zmq"}, "windowed": {28, "auto"}} {
		t.Run(name, func(t *testing.T) {
			turns := k.recordTurns(t, models[name])
			for _, sizes := range [][]int{{1, 1, 1, 1}, {1, 4, 2, 8}} {
				var setups []setup
				for _, ranks := range sizes {
					setups = append(setups, models[name].withRanks(ranks).withFlags("--connector", test.connector))
				}
				t.Run(fmt.Sprint(sizes, "/defaults"), func(t *testing.T) { k.withDefaults(t, turns, setups...) })
				t.Run(fmt.Sprint(sizes, "/small pools"), func(t *testing.T) { k.withSmallPools(t, turns, test.blocks, setups...) })
				t.Run(fmt.Sprint(sizes, "/restart"), func(t *testing.T) { k.acrossARestart(t, turns, setups...) })
			}
		})
	}
}

// The interpreter is slow, so this has one short conversation for each carrier that reaches into a GPU's pool.
func TestReuseOnGPUs(t *testing.T) {
	k := talk{conversations: 1, turns: 3, opening: 20, answer: 14, added: 3, blockSize: 8}
	models := shardedModels(t)
	first, second := gpuGroups(t)
	for _, test := range []struct {
		model, connector, transport string
		prefillRanks, decodeRanks   int
	}{
		{"dense", "nccl", "", 1, 2},
		{"experts", "shm", "cuda-ipc", 4, 2},
		{"windowed", "nccl", "", 2, 1},
		{"windowed", "shm", "cuda-ipc", 1, 2},
	} {
		t.Run(fmt.Sprintf("%s/%s/%d-and-%d", test.model, test.connector, test.prefillRanks, test.decodeRanks), func(t *testing.T) {
			on := func(gpu setup) setup {
				return models[test.model].on(gpu).withFlags("--block-size", "8", "--connector", test.connector)
			}
			turns := k.recordTurns(t, on(first))
			prefill, decode := on(first).withRanks(test.prefillRanks), on(second).withRanks(test.decodeRanks)
			// Each worker has a link in each direction.
			for _, worker := range k.withDefaults(t, turns, prefill, decode).workers {
				worker.awaitMetric(2, "baton_kv_links", `connector="`+test.connector+`"`, `transport="`+test.transport)
			}
			k.acrossARestart(t, turns, prefill, decode)
		})
	}
}

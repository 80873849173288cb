package model_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/device/parallel"
	"github.com/baton-serving/baton/internal/model"
)

func openRanks(t testing.TB, ranks, threads int) device.Device {
	t.Helper()
	group, err := cpu.OpenGroup(cpu.Options{Threads: ranks * threads, Log: slog.New(slog.DiscardHandler)}, ranks)
	check(t, err)
	dev := parallel.New(group)
	t.Cleanup(func() { check(t, dev.Close()) })
	return dev
}

// checkRanks compares the logits and KV of a model on ranks with those of one device.
func checkRanks(t *testing.T, dir string, ranks device.Device, opts model.Options, seed int) {
	random, blockSize := rand.New(rand.NewPCG(uint64(seed), 0)), 8<<(seed%3)
	alone, m := load(t, dir, openCPU(t, 1), opts), load(t, dir, ranks, opts)
	if alone.Fingerprint() != m.Fingerprint() {
		t.Error("the fingerprint differs")
	}
	kv, whole := scatteredSequences(t, m, random, blockSize)
	whole = whole[:2]
	var want [][]float32
	for _, s := range whole {
		want = append(want, allLogits(t, alone, s.Tokens))
	}
	checkInRandomSteps(t, m, kv, random, whole, want)

	own := newCache(t, alone, kv.Layout().Blocks, blockSize)
	_, err := alone.Logits(own, &model.Batch{Sequences: whole})
	check(t, err)
	for i, s := range whole {
		if !bytes.Equal(readKV(t, kv, s.Blocks, len(s.Tokens), s.State...), readKV(t, own, s.Blocks, len(s.Tokens), s.State...)) {
			t.Errorf("sequence %d: the KV differs", i)
		}
	}
}

func TestRanksChangeNoBit(t *testing.T) {
	formats := []model.Options{{DType: "bfloat16"}, {DType: "float32"}, {KVDType: "fp8"}}
	for i, name := range tinyModels {
		d, err := model.Describe(tiny(name), model.Options{})
		check(t, err)
		for j, ranks := range d.RankCounts()[1:] {
			opts := formats[(i+j)%len(formats)]
			t.Run(fmt.Sprintf("%s/%d ranks", name, ranks), func(t *testing.T) { checkRanks(t, tiny(name), openRanks(t, ranks, 1+i%2), opts, i) })
			if d.Config.Experts.Count >= ranks {
				opts.ExpertParallel = true
				t.Run(fmt.Sprintf("%s/%d ranks with whole experts", name, ranks), func(t *testing.T) { checkRanks(t, tiny(name), openRanks(t, ranks, 1), opts, i) })
			}
		}
	}
}

// The saved models have too few heads for eight ranks, and some for two.
func TestEveryFamilyRunsOnEightRanks(t *testing.T) {
	for i, name := range tinyModels {
		t.Run(name, func(t *testing.T) {
			dir := withEightHeads(t, name)
			d, err := model.Describe(dir, model.Options{})
			check(t, err)
			opts := model.Options{Dummy: true, ExpertParallel: i%2 == 0 && d.Config.Experts.Count >= 8}
			if d.Quantization == model.Unquantized && i%3 == 0 {
				opts.Quantization = []string{model.Int8, model.Int4}[i%2]
			}
			checkRanks(t, dir, openRanks(t, 8, 1), opts, i)
		})
	}
}

func withEightHeads(t *testing.T, name string) string {
	config := readJSON[map[string]any](t, tiny(name), "config.json")
	text, wrapped := config["text_config"].(map[string]any)
	if !wrapped {
		text = config
	}
	d, err := model.Describe(tiny(name), model.Options{})
	check(t, err)
	if d.Config.Rope.Theta == 0 {
		text["n_embd"], text["n_head"], text["hidden_size"], text["num_attention_heads"] = 40, 8, 40, 8
	} else if d.KV.Layers[0].IsLatent() {
		text["num_attention_heads"], text["num_key_value_heads"] = 8, 8
	} else {
		text["num_attention_heads"], text["num_key_value_heads"], text["head_dim"] = 8, 2, d.Config.HeadSize
	}
	if d.KV.StateBytes() > 0 {
		text["linear_num_key_heads"], text["linear_num_value_heads"] = 8, 16
	}
	if d.Config.Experts.Count > 0 && d.Config.Experts.Size < 8 {
		text["moe_intermediate_size"] = 11
	}
	edits, err := json.Marshal(config)
	check(t, err)
	return editedCopy(t, name, string(edits))
}

func TestASizeThatTheShapesRuleOutNamesThoseThatWork(t *testing.T) {
	for _, c := range []struct {
		model, edits   string
		ranks          int
		expertParallel bool
		want           string
	}{
		{"llama-tied", `{"num_attention_heads": 12, "num_key_value_heads": 4, "head_dim": 8}`, 8, false, "8 ranks cannot share 12 attention heads; it can have 1, 2 or 4"},
		{"llama-tied", `{"num_attention_heads": 24, "num_key_value_heads": 6, "head_dim": 8}`, 4, false, "4 ranks cannot share 6 KV heads; it can have 1 or 2"},
		{"qwen3_5", `{"linear_num_key_heads": 2}`, 4, false, "4 ranks cannot share the 2 key heads of its recurrent layers; it can have 1 or 2"},
		{"mixtral", `{"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 8, "num_local_experts": 4}`, 8, true, "8 ranks cannot share 4 experts; it can have 1, 2 or 4"},
	} {
		_, err := model.Load(editedCopy(t, c.model, c.edits), openRanks(t, c.ranks, 1), model.Options{Dummy: true, ExpertParallel: c.expertParallel})
		wantError(t, err, c.want)
	}
}

func TestRanksHoldTheWeightsOnce(t *testing.T) {
	dir := editedCopy(t, "llama-tied", `{"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64, "vocab_size": 8192}`)
	alone := load(t, dir, openCPU(t, 1), model.Options{Dummy: true})
	for _, ranks := range slices.Delete(alone.Description().RankCounts(), 0, 1) {
		held := load(t, dir, openRanks(t, ranks, 1), model.Options{Dummy: true}).WeightBytes()
		if held > alone.WeightBytes()*11/10 || held != int64(ranks)*alone.Description().RankWeightBytes(ranks) {
			t.Errorf("%d ranks hold %d bytes; one device holds %d, and the estimate for each is %d", ranks, held, alone.WeightBytes(), alone.Description().RankWeightBytes(ranks))
		}
	}
}

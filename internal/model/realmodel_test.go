//go:build realmodel

package model_test

import (
	"path"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/model/hub"
)

type greedyCase struct {
	Prompt       string  `json:"prompt"`
	PromptTokens []int32 `json:"prompt_tokens"`
	Greedy       []int32 `json:"greedy"`
}

func TestRealModelsGiveTransformersGreedyTokens(t *testing.T) {
	for _, name := range []string{"HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"} {
		t.Run(path.Base(name), func(t *testing.T) {
			cases := readJSON[[]greedyCase](t, "testdata", "greedy", path.Base(name)+".json")
			if len(cases) != 20 {
				t.Fatalf("the reference has %d prompts, want 20", len(cases))
			}
			dir, err := hub.Resolve(t.Context(), name, hub.Options{})
			check(t, err)
			m := load(t, dir, openCPU(t, 0), model.Options{DType: "float32"})
			for i, got := range generate(t, m, cases, 32) {
				if !slices.Equal(got, cases[i].Greedy) {
					t.Errorf("prompt %q:\n got %v\nwant %v", cases[i].Prompt, got, cases[i].Greedy)
				}
			}
		})
	}
}

// generate continues all the prompts in one batch.
func generate(t *testing.T, m *model.Model, cases []greedyCase, tokens int) [][]int32 {
	const blockSize, blocksEach = 16, 20
	kv := newCache(t, m, len(cases)*blocksEach, blockSize)
	batch := &model.Batch{}
	for i, c := range cases {
		batch.Sequences = append(batch.Sequences, model.Sequence{
			Tokens: c.PromptTokens, Blocks: blockRange(i*blocksEach, blocksEach), LogitRows: 1,
		})
	}
	outputs, vocab := make([][]int32, len(cases)), m.Config().VocabSize
	for range tokens {
		logits, err := m.Logits(kv, batch)
		check(t, err)
		for i := range batch.Sequences {
			row, s := logits[i*vocab:][:vocab], &batch.Sequences[i]
			token := int32(slices.Index(row, slices.Max(row)))
			outputs[i] = append(outputs[i], token)
			s.Start, s.Tokens = s.Start+len(s.Tokens), []int32{token}
		}
	}
	return outputs
}

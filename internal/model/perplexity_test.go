//go:build realmodel

package model_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/model/hub"
	"github.com/baton-serving/baton/internal/text/tokenizer"
)

// perplexityText is on every Debian and Ubuntu system, and never changes.
const perplexityText = "/usr/share/common-licenses/GPL-3"

func TestRealInt8AndInt4KeepPerplexity(t *testing.T) {
	text, err := os.ReadFile(perplexityText)
	if err != nil {
		t.Skip(err)
	}
	dir, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.Options{})
	check(t, err)
	spec, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	check(t, err)
	encoder, err := tokenizer.Load(map[string][]byte{"tokenizer.json": spec})
	check(t, err)
	tokens, dev := encoder.Encode(string(text), false)[:4096], openCPU(t, 0)
	whole := perplexity(t, load(t, dir, dev, model.Options{}), tokens)
	for format, limit := range map[string]float64{model.Int8: 0.01, model.Int4: 0.09} {
		quantized := perplexity(t, load(t, dir, dev, model.Options{Quantization: format}), tokens)
		t.Logf("perplexity is %.4f at 16 bits and %.4f in %s", whole, quantized, format)
		if !(math.Abs(quantized/whole-1) <= limit) {
			t.Errorf("they differ by more than %g%%", 100*limit)
		}
	}
}

// perplexity predicts all but the first token of each window of 512.
func perplexity(t *testing.T, m *model.Model, tokens []int32) float64 {
	var loss, predicted float64
	for window := range slices.Chunk(tokens, 512) {
		logits, vocab := allLogits(t, m, window), m.Config().VocabSize
		for i, next := range window[1:] {
			row, total := logits[i*vocab:][:vocab], 0.0
			for _, logit := range row {
				total += math.Exp(float64(logit - row[next]))
			}
			loss, predicted = loss+math.Log(total), predicted+1
		}
	}
	return math.Exp(loss / predicted)
}

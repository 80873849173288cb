package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/internal/device"
)

// A reference is what transformers computed in float32, as
// transformers_logits.py saves it beside a checkpoint.
type reference struct {
	tokens []int32
	// logits are those of the last tokens, or of all.
	logits []float32
	// tolerances bound the largest error, by dtype.
	tolerances map[string]float64
}

func readReference(dir string) (*reference, error) {
	r := &reference{}
	if err := harness.ReadJSON(filepath.Join(dir, "tolerances.json"), &r.tolerances); err != nil {
		return nil, err
	}
	if err := harness.ReadJSON(filepath.Join(dir, "tokens.json"), &r.tokens); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(dir, "logits.f32"))
	if err != nil {
		return nil, err
	}
	r.logits = device.Float32.Decode(data)
	return r, nil
}

// judge says how near logits are, or fails if they are not near enough.
func (r *reference) judge(logits []float32, dtype string) (string, error) {
	if len(logits) == 0 || len(logits) != len(r.logits) {
		return "", fmt.Errorf("got %d logits, and the reference has %d", len(logits), len(r.logits))
	}
	worst := 0.0
	for i, want := range r.logits {
		worst = max(worst, math.Abs(float64(logits[i]-want)))
	}
	outcome := fmt.Sprintf("largest error %.2g, allowed %.2g", worst, r.tolerances[dtype])
	if math.IsNaN(worst) || worst > r.tolerances[dtype] {
		return "", errors.New(outcome)
	}
	return outcome, nil
}

//go:build realmodel

package hub

import (
	"os"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/model/checkpoint"
)

func TestRealModelsResolveAndOpen(t *testing.T) {
	for _, model := range []struct {
		name, embedding string
		shape           []int
	}{
		{"HuggingFaceTB/SmolLM2-135M-Instruct", "model.embed_tokens.weight", []int{49152, 576}},
		{"distilbert/distilgpt2", "transformer.wte.weight", []int{50257, 768}},
	} {
		t.Run(model.name, func(t *testing.T) {
			dir, err := Resolve(t.Context(), model.name, Options{Progress: os.Stderr})
			if err != nil {
				t.Fatal(err)
			}
			weights, err := checkpoint.Open(dir)
			if err != nil {
				t.Fatal(err)
			}
			defer weights.Close()
			if tensor, ok := weights.Tensor(model.embedding); !ok || !slices.Equal(tensor.Shape, model.shape) {
				t.Errorf("%s = %+v, want shape %v", model.embedding, tensor, model.shape)
			}

			t.Setenv("HF_HUB_OFFLINE", "1")
			if again, err := Resolve(t.Context(), model.name, Options{}); again != dir {
				t.Errorf("offline: got %q, %v; want %q", again, err, dir)
			}
		})
	}
}

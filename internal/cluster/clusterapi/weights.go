package clusterapi

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	// WeightsPath answers GET with a WeightTable, and takes a POST of a WeightChange.
	WeightsPath = "/admin/weights"

	maxWeight = 1_000_000
)

// The pools' names, as flags, headers and metrics have them.
const (
	VLLMPool  = "vllm"
	BatonPool = "baton"
)

// Weights are the pools' shares of a model's requests. Baton's pool with weight 0
// gets none, even while vLLM's is down; a model that only one pool has ignores them.
type Weights struct {
	VLLM  int `json:"vllm"`
	Baton int `json:"baton"`
}

// ParseWeights reads pairs such as "vllm=90" and "baton=10". A pool that is left out has 0.
func ParseWeights(pairs []string) (Weights, error) {
	var w Weights
	unset := map[string]*int{VLLMPool: &w.VLLM, BatonPool: &w.Baton}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(strings.TrimSpace(pair), "=")
		weight, err := strconv.Atoi(text)
		if err != nil || unset[name] == nil {
			return w, fmt.Errorf("expected vllm=N and baton=N, each once and with a whole number; got %q", pair)
		}
		*unset[name] = weight
		delete(unset, name)
	}
	return w, w.Check()
}

// Check returns an error unless the weights are in range and give some pool a share.
func (w Weights) Check() error {
	if min(w.VLLM, w.Baton) < 0 || max(w.VLLM, w.Baton) > maxWeight || w.VLLM+w.Baton == 0 {
		return fmt.Errorf("weights must be from 0 to %d, and not both 0; got %s", maxWeight, w)
	}
	return nil
}

func (w Weights) String() string {
	return fmt.Sprintf("%s=%d,%s=%d", VLLMPool, w.VLLM, BatonPool, w.Baton)
}

// WeightTable has the weights of every model.
type WeightTable struct {
	Default Weights            `json:"default"`
	Models  map[string]Weights `json:"models"`
}

// WeightChange sets one model's weights. With no model it sets every model's.
type WeightChange struct {
	Model string `json:"model,omitempty"`
	Weights
}

package pool

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
)

const maxWeight = 1_000_000

// The pools' names, as flags, headers and metrics have them.
const (
	VLLM  = "vllm"
	Baton = "baton"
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
	unset := map[string]*int{VLLM: &w.VLLM, Baton: &w.Baton}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(strings.TrimSpace(pair), "=")
		weight, err := strconv.Atoi(text)
		if err != nil || unset[name] == nil {
			return w, fmt.Errorf("expected vllm=N and baton=N, each once and with a whole number; got %q", pair)
		}
		*unset[name] = weight
		delete(unset, name)
	}
	return w, w.check()
}

func (w Weights) check() error {
	if min(w.VLLM, w.Baton) < 0 || max(w.VLLM, w.Baton) > maxWeight || w.VLLM+w.Baton == 0 {
		return fmt.Errorf("weights must be from 0 to %d, and not both 0; got %s", maxWeight, w)
	}
	return nil
}

func (w Weights) String() string { return fmt.Sprintf("%s=%d,%s=%d", VLLM, w.VLLM, Baton, w.Baton) }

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

// shares deals requests out in turn, not at random, so that even a small canary gets just its share.
type shares struct {
	mu    sync.Mutex
	table WeightTable
	// owed is, for each model, what Baton's pool has earned towards its next request.
	owed map[string]int
}

func newShares(w Weights) *shares {
	return &shares{table: WeightTable{w, map[string]Weights{}}, owed: map[string]int{}}
}

// deal picks the pool for a model that both serve.
func (s *shares) deal(model string, vllmReady bool) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, own := s.table.Models[model]
	if !own {
		w = s.table.Default
	}
	if !vllmReady && w.Baton > 0 {
		return Baton
	}
	if s.owed[model] += w.Baton; s.owed[model] < w.VLLM+w.Baton {
		return VLLM
	}
	s.owed[model] -= w.VLLM + w.Baton
	return Baton
}

func (s *shares) change(c WeightChange) error {
	if err := c.check(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Model == "" {
		s.table = WeightTable{c.Weights, map[string]Weights{}}
	} else {
		s.table.Models[c.Model] = c.Weights
	}
	clear(s.owed)
	return nil
}

func (s *shares) describe() WeightTable {
	s.mu.Lock()
	defer s.mu.Unlock()
	return WeightTable{s.table.Default, maps.Clone(s.table.Models)}
}

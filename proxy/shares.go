package proxy

import (
	"maps"
	"sync"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// shares assigns requests to the pools in turn, not at random, so that even a small canary gets just its share.
type shares struct {
	mu    sync.Mutex
	table clusterapi.WeightTable
	// credit is, for each model, what Baton's pool has earned towards its next request.
	credit map[string]int
}

func newShares(w clusterapi.Weights) *shares {
	return &shares{table: clusterapi.WeightTable{Default: w, Models: map[string]clusterapi.Weights{}}, credit: map[string]int{}}
}

// next picks the pool for a model that both serve.
func (s *shares) next(model string, vllmReady bool) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, own := s.table.Models[model]
	if !own {
		w = s.table.Default
	}
	if !vllmReady && w.Baton > 0 {
		return clusterapi.BatonPool
	}
	s.credit[model] += w.Baton
	if s.credit[model] < w.VLLM+w.Baton {
		return clusterapi.VLLMPool
	}
	s.credit[model] -= w.VLLM + w.Baton
	return clusterapi.BatonPool
}

func (s *shares) change(c clusterapi.WeightChange) error {
	if err := c.Check(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Model == "" {
		s.table = clusterapi.WeightTable{Default: c.Weights, Models: map[string]clusterapi.Weights{}}
	} else {
		s.table.Models[c.Model] = c.Weights
	}
	clear(s.credit)
	return nil
}

func (s *shares) describe() clusterapi.WeightTable {
	s.mu.Lock()
	defer s.mu.Unlock()
	return clusterapi.WeightTable{Default: s.table.Default, Models: maps.Clone(s.table.Models)}
}

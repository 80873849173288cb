package proxy

import (
	"testing"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func TestRequestsAreSharedByWeight(t *testing.T) {
	s := newShares(clusterapi.Weights{VLLM: 97, Baton: 3})
	expect := func(model string, vllmReady bool, want int) {
		t.Helper()
		chosen := map[string]int{}
		for range 100 {
			chosen[s.next(model, vllmReady)]++
		}
		if chosen[clusterapi.BatonPool] != want {
			t.Errorf("%s: chosen %v, want %d to Baton", model, chosen, want)
		}
	}
	expect("a", true, 3)
	expect("a", false, 100)
	if err := s.change(clusterapi.WeightChange{Model: "a", Weights: clusterapi.Weights{VLLM: 1}}); err != nil {
		t.Fatal(err)
	}
	expect("a", false, 0)
	expect("b", true, 3)
}

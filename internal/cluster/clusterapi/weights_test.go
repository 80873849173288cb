package clusterapi

import "testing"

func TestBadWeights(t *testing.T) {
	for _, pairs := range [][]string{{}, {"vllm=0"}, {"vllm=-1", "baton=2"}, {"vllm=1", "vllm=2"}, {"sglang=1"}, {"baton=0.5"}, {"baton"}} {
		if got, err := ParseWeights(pairs); err == nil {
			t.Errorf("%q gave %v", pairs, got)
		}
	}
}

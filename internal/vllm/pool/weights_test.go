package pool

import "testing"

func TestRequestsAreDealtByWeight(t *testing.T) {
	s := newShares(Weights{VLLM: 97, Baton: 3})
	expect := func(model string, vllmReady bool, want int) {
		t.Helper()
		dealt := map[string]int{}
		for range 100 {
			dealt[s.deal(model, vllmReady)]++
		}
		if dealt[Baton] != want {
			t.Errorf("%s: dealt %v, want %d to Baton", model, dealt, want)
		}
	}
	expect("a", true, 3)
	expect("a", false, 100)
	if err := s.change(WeightChange{"a", Weights{VLLM: 1}}); err != nil {
		t.Fatal(err)
	}
	expect("a", false, 0)
	expect("b", true, 3)
}

func TestBadWeights(t *testing.T) {
	for _, pairs := range [][]string{{}, {"vllm=0"}, {"vllm=-1", "baton=2"}, {"vllm=1", "vllm=2"}, {"sglang=1"}, {"baton=0.5"}, {"baton"}} {
		if got, err := ParseWeights(pairs); err == nil {
			t.Errorf("%q gave %v", pairs, got)
		}
	}
}

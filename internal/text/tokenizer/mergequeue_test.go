package tokenizer

import (
	"math/rand/v2"
	"testing"
)

func TestBucketsKeepTheOrderOfAHeap(t *testing.T) {
	const ranks, length = 50, 1000
	random := rand.New(rand.NewPCG(1, 2))
	var queue mergeQueue
	for range 20 {
		var heap mergeHeap
		queue.start(length, ranks)
		push := func() {
			rank, position := random.Int32N(ranks), random.Int32N(length)
			queue.push(rank, position)
			heap.push(rank, position)
		}
		for range length {
			push()
		}
		for len(heap) > 0 {
			wantRank, wantPosition := heap.pop()
			if rank, position, ok := queue.pop(); !ok || rank != wantRank || position != wantPosition {
				t.Fatalf("got rank %d at %d (%v), want %d at %d", rank, position, ok, wantRank, wantPosition)
			}
			if random.IntN(3) > 0 {
				push()
			}
		}
		if _, _, ok := queue.pop(); ok {
			t.Fatal("the queue gave more than it was given")
		}
	}
}

package tokenizer

import "slices"

// mergeQueue gives the candidate merges of a word by rank and then position.
//
// A heap of all a long word's candidates would miss the cache at every level. So
// they wait in a bucket for each rank, and the heap holds only those that come
// after their bucket's turn has begun, which are few.
type mergeQueue struct {
	heap    mergeHeap
	buckets [][]int32 // positions by rank; none for a short word
	rank    int32     // whose turn it is
	turn    []int32   // what is left of its bucket, in order
}

// start prepares an empty queue for a word. Buckets pay for a word whose length
// is of the order of their number.
func (q *mergeQueue) start(length, ranks int) {
	q.buckets, q.rank = nil, -1
	if length > max(ranks/8, 64) {
		q.buckets = make([][]int32, ranks)
	}
}

func (q *mergeQueue) push(rank, position int32) {
	if q.buckets != nil && rank > q.rank {
		q.buckets[rank] = append(q.buckets[rank], position)
	} else {
		q.heap.push(rank, position)
	}
}

func (q *mergeQueue) pop() (rank, position int32, ok bool) {
	for len(q.heap) == 0 && len(q.turn) == 0 {
		if q.rank++; int(q.rank) >= len(q.buckets) {
			return 0, 0, false
		}
		q.turn, q.buckets[q.rank] = q.buckets[q.rank], nil
		slices.Sort(q.turn)
	}
	if len(q.turn) == 0 || len(q.heap) > 0 && q.heap[0] < mergeKey(q.rank, q.turn[0]) {
		rank, position = q.heap.pop()
		return rank, position, true
	}
	position, q.turn = q.turn[0], q.turn[1:]
	return q.rank, position, true
}

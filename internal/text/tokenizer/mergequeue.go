package tokenizer

import "slices"

// mergeQueue gives the candidate merges of a word by rank and then position.
//
// A heap of all a long word's candidates would miss the cache at every level. So
// they wait in a bucket for each rank, and the heap holds only those that come
// after their bucket has been opened, which are few.
type mergeQueue struct {
	heap    mergeHeap
	buckets [][]int32 // positions by rank; none for a short word
	rank    int32     // of the open bucket
	open    []int32   // what is left of that bucket, in order
}

// start prepares an empty queue for a word. Buckets are worth their cost only
// if the word is about as long as there are ranks.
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
	for len(q.heap) == 0 && len(q.open) == 0 {
		q.rank++
		if int(q.rank) >= len(q.buckets) {
			return 0, 0, false
		}
		q.open, q.buckets[q.rank] = q.buckets[q.rank], nil
		slices.Sort(q.open)
	}
	if len(q.open) == 0 || len(q.heap) > 0 && q.heap[0] < mergeKey(q.rank, q.open[0]) {
		rank, position = q.heap.pop()
		return rank, position, true
	}
	position, q.open = q.open[0], q.open[1:]
	return q.rank, position, true
}

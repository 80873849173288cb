package tokenizer

// mergeHeap is a min-heap of candidate merges, by rank and then position.
// container/heap would allocate for every entry.
type mergeHeap []int64

func mergeKey(rank, position int32) int64 { return int64(rank)<<32 | int64(position) }

func (q *mergeHeap) push(rank, position int32) {
	heap := append(*q, mergeKey(rank, position))
	for child := len(heap) - 1; child > 0; {
		parent := (child - 1) / 2
		if heap[parent] <= heap[child] {
			break
		}
		heap[parent], heap[child] = heap[child], heap[parent]
		child = parent
	}
	*q = heap
}

func (q *mergeHeap) pop() (rank, position int32) {
	heap := *q
	top, last := heap[0], len(heap)-1
	heap[0] = heap[last]
	heap = heap[:last]
	for parent, child := 0, 1; child < last; parent, child = child, 2*child+1 {
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if heap[parent] <= heap[child] {
			break
		}
		heap[parent], heap[child] = heap[child], heap[parent]
	}
	*q = heap
	return int32(top >> 32), int32(top)
}

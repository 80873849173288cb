package cuda

import "github.com/baton-serving/baton/internal/device"

func (q *queue) Gate(_, _ device.Buffer) { q.Require(false, "the GPU has no kernel for gates") }

func (q *queue) Recur(_, _, _ device.Buffer, _ device.DeltaNet) {
	q.Require(false, "the GPU has no kernel for recurrent layers")
}

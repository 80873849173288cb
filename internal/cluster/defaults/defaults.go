// Package defaults owns the settings of a worker that is given no flags, which
// the planner and its measurements must assume too. It imports nothing of Baton's.
package defaults

import "time"

// The defaults of --block-size, --max-num-seqs, --max-num-batched-tokens and --gpu-memory-utilization.
const (
	BlockSize            = 16
	MaxSequences         = 256
	MaxBatchTokens       = 2048
	GPUMemoryUtilization = 0.92
)

// StepTarget keeps cancels and reports of progress timely on slow hardware. It has no flag.
const StepTarget = 500 * time.Millisecond

package device

import "github.com/baton-serving/baton/internal/sampler"

// Pending is a step that ended with [Queue.Sample].
type Pending interface {
	// Wait makes the step's remaining Notify calls as they fall due, and returns its
	// draws. It does not wait for later steps. Call it once, as one of the queue's methods.
	Wait() ([]sampler.Drawn, error)
	// ReadLogits is for after Wait and before the next step begins, and for a row
	// whose draw had no penalties.
	sampler.Logits
}

// AsyncQueue is a queue whose Sample returns before the work is done, so that its
// caller can begin the next step while one runs. At most two steps may be pending,
// and none may begin behind one that has a draw which needs the host.
type AsyncQueue interface {
	Queue
	// Reserve allocates the working memory of steps within the workload, and
	// loads what they will run. Larger steps still work, and allocate more.
	Reserve(workload Workload) error
	// Carry may come straight after Begin, if each sequence has one token. That
	// of sequence i is replaced by the token that the last Sample drew for row rows[i].
	Carry(rows []int)
}

// Workload bounds the steps that a queue will be given.
type Workload struct {
	// Rows bounds the tokens of a step, LogitRows those that are sampled, and
	// Length the tokens of a sequence.
	Rows, LogitRows, Length int
	// Heads counts a layer's query heads.
	Heads int
	// KV is that of the steps' cache, but for its number and size of blocks.
	KV KVShape
	// Recurrent is the shape of the recurrent layers, if KV has any.
	Recurrent DeltaShape
	// Weights are the matrices that multiply every row. They must be filled.
	Weights []Matrix
	Experts []Experts
}

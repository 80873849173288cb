package device

import "github.com/baton-serving/baton/internal/sampler"

// Sequence is one request's share of a step.
type Sequence struct {
	// Tokens are the tokens to compute now.
	Tokens []int32
	// Start is the position of Tokens[0]. The KV of all earlier positions must
	// be in the cache.
	Start int
	// Blocks covers at least the first Start+len(Tokens) positions, in order.
	Blocks []BlockID
	// LogitRows is the number of trailing tokens whose logits are wanted. It
	// may be 0.
	LogitRows int
}

// Queue runs operations in the order given, on one goroutine's behalf.
//
// A step is Begin, any operations, then Sample, Read or Sync. The step has a row
// for each token, sequence after sequence, and every operation acts on that many
// leading rows of its buffers.
//
// Operations may return before they have run. After one fails the rest of the
// step is dropped, and the call that ends it reports the failure.
type Queue interface {
	// NewLogits makes a buffer in full precision. It can only be the output of
	// an ungated Linear, and be read or sampled.
	NewLogits(rows, vocabulary int) (Buffer, error)

	// Begin starts a step, and copies its tokens, positions and block tables to
	// the device.
	Begin(kv KVCache, sequences []Sequence)

	// Embed sets out[row] = table[token of row].
	Embed(out Buffer, table Matrix)
	// AddPositions adds table[offset + position of row] to x[row].
	AddPositions(x Buffer, table Matrix, offset int)
	// Norm sets out = norm(x). The two may be the same buffer.
	Norm(out, x Buffer, norm Norm)
	// NormHeads applies RMSNorm in place to each of the leading heads of x, as
	// many as its weight covers.
	NormHeads(x Buffer, norm HeadNorm)
	// Linear sets out = layer(x). The two must be different buffers.
	Linear(out, x Buffer, layer Linear)
	// AddLinear is Linear with a residual connection: out += layer(x).
	AddLinear(out, x Buffer, layer Linear)

	// StoreKV takes rows of query heads, key heads and value heads, and writes
	// the keys and values to their slots in the given layer of the cache.
	//
	// If frequencies is not nil, queries and keys are first rotated in place:
	// elements i and i+HeadSize/2 of a head turn by position*frequencies[i].
	StoreKV(layer int, qkv Buffer, frequencies Vector)
	// Attend sets out = softmax(scale * Q Kᵀ) V for each query head of qkv, over
	// the cached positions up to and including the row's own. K and V are read
	// as stored, also for this step's tokens. Consecutive query heads share a
	// key head.
	Attend(layer int, out, qkv Buffer, scale float32)

	// KeepLogitRows drops from the step every row whose logits are not wanted,
	// and moves the others to the front of each of the given buffers.
	KeepLogitRows(buffers ...Buffer)

	// Notify calls done once the work queued so far is complete, without waiting
	// for later work, and before Wait, Read or Sync returns. Calls come in order, on
	// any goroutine, and must not use the queue.
	Notify(done func())
	// Sample ends a step with a draw for each row of logits, or with none if draws
	// is nil. Every device draws what [sampler.Sampler] would.
	Sample(logits Buffer, draws []sampler.Input) (Pending, error)
	// Write copies one row of src to each row of out.
	Write(out Buffer, src []float32)
	// Read is Sync, and then copies each row of x to dst.
	Read(dst []float32, x Buffer) error
	// Sync waits for all queued work and returns the step's first error.
	Sync() error
	Close() error
}

// Linear is a fully connected layer: activation(x Weightᵀ + Bias).
//
// With a gated weight, only the first half of that product is activated, and
// the result is that half times the second half, element by element.
type Linear struct {
	Weight Matrix
	// Bias is nil, or has a value for each row of Weight.
	Bias       Vector
	Activation Activation
}

// Activation is a function applied to each output of a [Linear].
type Activation int

// The activations.
const (
	Identity Activation = iota
	ReLU
	SiLU
	GELUTanh // the tanh approximation of GELU
)

// Norm is RMSNorm, x / sqrt(mean(x²) + Epsilon) * Weight + Bias, or LayerNorm,
// which first subtracts mean(x) from x.
type Norm struct {
	// Centered selects LayerNorm.
	Centered bool
	// Weight and Bias may each be nil.
	Weight, Bias Vector
	Epsilon      float32
}

// HeadNorm is an RMSNorm for each run of HeadSize elements.
type HeadNorm struct {
	HeadSize int
	// Weight has a value for each element of each head.
	Weight  Vector
	Epsilon float32
}

// Heads returns the number of heads that the norm covers, or 0 if they are not
// whole or do not fit in a row of the given width.
func (n HeadNorm) Heads(width int) int {
	if n.Weight == nil || n.HeadSize < 1 || n.Weight.Len() > width || n.Weight.Len()%n.HeadSize != 0 {
		return 0
	}
	return n.Weight.Len() / n.HeadSize
}

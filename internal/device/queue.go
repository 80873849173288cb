package device

import "github.com/baton-serving/baton/internal/sampler"

// Sequence is one request's share of a step.
type Sequence struct {
	// Tokens are the tokens to compute now.
	Tokens []int32
	// Start is the position of Tokens[0]. The KV of all earlier positions must
	// be in the cache.
	Start int
	// Blocks covers at least the first Start+len(Tokens) positions. It is [run of
	// BlockSize positions][group of the cache]. An entry that lies before the window of
	// the first token, or after the last token, is not read.
	Blocks []BlockID
	// State lists the blocks of the recurrent state after Start tokens. If Start is 0
	// the state is zero, and State is not read.
	State []BlockID
	// Saves are the only writes of that state. They are in order of their Tokens, which lie
	// from Start to the step's end. One of them may overwrite State.
	Saves []StateSave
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
	// Scale sets x *= factor.
	Scale(x Buffer, factor float32)
	// Gate sets x *= sigmoid(gates). That is another buffer, as wide as x or with one gate for the whole row.
	Gate(x, gates Buffer)

	// Norm sets out = norm(x). The two may be the same buffer.
	Norm(out, x Buffer, norm Norm)
	// AddNorm sets out += norm(x). The two must be different buffers.
	AddNorm(out, x Buffer, norm Norm)
	// NormHeads applies RMSNorm in place to each of the heads of x that its weight covers.
	NormHeads(x Buffer, norm HeadNorm)
	// Linear sets out = layer(x). The two must be different buffers.
	Linear(out, x Buffer, layer Linear)
	// AddLinear is Linear with a residual connection: out += layer(x).
	AddLinear(out, x Buffer, layer Linear)
	// LinearHeads sets out = layer(x), head by head. The two must be different buffers.
	LinearHeads(out, x Buffer, layer HeadLinear)

	// Experts sets out = layer(x), with each row's experts chosen by its row of routed.
	// That may be x, and out is neither of them.
	Experts(out, x, routed Buffer, layer Experts)
	// AddExperts is Experts with a residual connection: out += layer(x).
	AddExperts(out, x, routed Buffer, layer Experts)

	// StoreKV takes rows of query heads, key heads and value heads. It rotates the
	// queries and keys in place, and writes the keys and values to their slots in the cache.
	StoreKV(qkv Buffer, attention Attention)
	// StoreLatent is StoreKV for a latent layer. It rotates the query heads in place, and writes
	// the one key, rotated, to its slot. It leaves the buffer of that key as it is.
	StoreLatent(queries, key Buffer, attention Attention)
	// Attend sets out = softmax(scores) V for each query head of qkv, over the cached
	// positions that the row sees. K and V are read as stored, also for this step's
	// tokens. Consecutive query heads share a key head. In a latent layer, qkv has only
	// the queries, and a head of out is as wide as the latent.
	Attend(out, qkv Buffer, attention Attention)

	// Recur takes each sequence's rows through a recurrent layer, in order. It reads the layer's part of
	// [Sequence.State], and writes all of that part of each save. It needs every row of the
	// step, so it fails once KeepLogitRows has dropped any. out is neither of the other buffers.
	Recur(out, projected, rates Buffer, layer DeltaNet)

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

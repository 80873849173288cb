// Package kvconnector owns the contract for moving one prompt's KV cache from
// the worker that computed it to the worker that goes on from it.
//
// The two ends meet under a [TransferID], and either may come first:
//
//	exporter                          importer
//	Export(id, prompt)                Import(id, prompt, address)
//	takes blocks, Offer(source)  ──▶  <-Offered(), reserves blocks
//	                             ◀──  Want(first, sink)
//	Computed(layer, tokens) ...  ──▶  sink is written
//	<-Done(), frees blocks       ◀──  <-Done(), Report().Outcome == OK
//
// An importer must not reserve blocks before the offer. If it did, two requests
// could each hold blocks on one side and wait for room on the other for ever.
//
// A layer, here, is a part of a block that is computed and sent as one. It may hold
// several small layers of a model, and layers need not be computed in order. If
// [Format.Groups] is not empty, the layers form groups with blocks of their own, and
// neither end has those of a group before its [Format.FirstBlock].
//
// A group with [Group.Blocks] is a recurrent state. It sums up the whole prompt in a
// fixed number of blocks, so all of them travel whatever the importer has cached, and none
// before its layer is computed to the end. [Format.Span] says what travels of any group.
//
// The [Format], a source and a sink always have all heads, in order, whatever the
// number of ranks that a worker splits them over. So only a connector that copies
// from GPU to GPU needs to know of ranks, and it finds them in [GPUShards].
//
// Every transfer ends: by its peer, by Abort, or by a deadline. Until Done is
// closed the connector may use the source or sink, so their blocks must stay
// pinned; afterwards it never does. What a sink was given may be used only if
// the outcome is OK. All methods are safe for concurrent use, and none but
// Export.Flush waits for a peer.
package kvconnector

import (
	"errors"
	"time"
)

// The connectors' names, as flags, logs and metrics have them.
const (
	ZMQ  = "zmq"
	SHM  = "shm"
	NCCL = "nccl"
)

// ErrDuplicate means that a transfer id is in use, or has been exported before.
var ErrDuplicate = errors.New("transfer_id has already been used; an id is good for one hand-off")

// ErrClosed means that the connector has been closed.
var ErrClosed = errors.New("the KV connector is closed")

// Connector is one worker's end of all its hand-offs.
type Connector interface {
	Exporter
	Importer
	// Port is the TCP port that importers dial.
	Port() int
	// Connectors names the ways that this end can move bytes, best first.
	Connectors() []string
	Status() Status
	// Close aborts every transfer and frees the sockets.
	Close() error
}

// Status is a connector's view of its peers.
type Status struct {
	Links []Link
	// Declined counts the times that a way to move bytes, which both ends had,
	// did not work between them.
	Declined int
}

// Link is a working path to one peer, in one direction.
type Link struct {
	// Peer is the address of the peer's KV port.
	Peer      string
	Connector string
	// Transport is what really carries the bytes, such as "tcp" or "cuda-ipc".
	Transport string
	// Transfers counts the hand-offs that are open on the link.
	Transfers int
}

// Exporter is the sending half of a connector.
type Exporter interface {
	// Export opens id for one claim. If its importer has already given up, the
	// Export that is returned has ended.
	Export(id TransferID, prompt Prompt) (Export, error)
	// EvictUnwanted aborts the oldest export that holds blocks that no importer
	// has asked for yet. A worker that also imports calls it when an import
	// cannot get room, since two such workers could wait for each other.
	EvictUnwanted()
}

// Importer is the receiving half of a connector.
type Importer interface {
	// Import claims id from the exporter at address, which is an IP address and
	// a port. The caller decides which addresses may be dialled.
	Import(id TransferID, prompt Prompt, address string) (Import, error)
}

// Transfer is what both ends of a hand-off have in common.
type Transfer interface {
	// Abort ends the transfer at both ends, unless it has ended already.
	Abort(cause error)
	// Done is closed once the transfer has ended and copying has stopped.
	Done() <-chan struct{}
	// Report waits for Done and says how the transfer ended.
	Report() Report
}

// Export is the sending end of one hand-off.
type Export interface {
	Transfer
	// Offer says that the whole prompt has blocks, which source reads.
	Offer(source Source)
	// Computed says that layer is final for the prompt's first tokens. A layer of
	// a recurrent state is final only when those are all of the prompt's.
	Computed(layer, tokens int)
	// Flush is called after each step. Under Put it waits, for a bounded time,
	// until what was computed has been sent, if the importer is ready for it.
	Flush()
}

// Import is the receiving end of one hand-off.
type Import interface {
	Transfer
	// Offered is closed once the exporter holds blocks for the prompt.
	Offered() <-chan struct{}
	// Want asks for the blocks from first to the last, which may be none. In a
	// group with a window or a state, it asks for those that [Format.Span] gives.
	Want(first int, sink Sink)
}

// Source reads a prompt's KV. Blocks are numbered from the start of the prompt, or of its state.
type Source interface {
	// ReadBlocks fills dst with one layer of count blocks, starting at first.
	ReadBlocks(layer, first, count int, dst []byte) error
}

// Sink writes a prompt's KV. Blocks are numbered from the start of the prompt, or of its state.
type Sink interface {
	// WriteBlocks stores one layer of count blocks and does not keep src.
	WriteBlocks(layer, first, count int, src []byte) error
}

// Paged is implemented by the sources and sinks of a connector that has a
// [GPUPool] or [GPUShards], so that it can move their blocks without the host.
type Paged interface {
	// BlockIDs returns where in the pool each of the prompt's blocks is.
	BlockIDs() []int32
}

// Grouped takes the place of [Paged] where [Format.Groups] is not empty.
type Grouped interface {
	// GroupBlockIDs returns where in the pool each of the prompt's blocks is, for
	// one group. The entries before the group's [Format.FirstBlock] mean nothing.
	// For a recurrent state it returns the state's blocks.
	GroupBlockIDs(group int) []int32
}

// Prompt binds KV to the tokens that it was computed from.
type Prompt struct {
	// Digest covers the model's fingerprint, the cache salt and every token.
	Digest [32]byte
	Tokens int
}

// Outcome says how a transfer ended.
type Outcome string

// The outcomes.
const (
	// OK: the KV arrived whole and was verified.
	OK Outcome = "ok"
	// Aborted: one end no longer wanted it, or the link was lost.
	Aborted Outcome = "aborted"
	// Expired: the peer did not appear, or fell silent, before a deadline.
	Expired Outcome = "expired"
	// Rejected: a check failed, of model, format, prompt, claim or checksum.
	Rejected Outcome = "rejected"
)

// Report describes a transfer that has ended.
type Report struct {
	Outcome Outcome
	// Cause is nil if the outcome is OK.
	Cause error
	// Connector names the way that the bytes went, such as "zmq".
	Connector string
	Bytes     int64
	// Duration runs from the want to the end. Sending overlaps computing, so it
	// includes whatever the exporter still had to compute.
	Duration time.Duration
	// SameNumerics says that the peer computes the very bits that this end does.
	SameNumerics bool
}

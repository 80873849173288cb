// Package fetch owns how a worker gets cached KV from its peers, and gives them its own.
//
// The worker that fetches has blocks to spare already. It asks a holder over gRPC to lend a
// prefix by name, and imports what the holder exports through the KV connector. A holder
// never waits for room and a fetch has a deadline, so fetches add no cycle of waits.
// Everything here is safe for concurrent use.
package fetch

import (
	"errors"
	"fmt"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/leg"
	"github.com/baton-serving/baton/kvconnector"
)

// maxNames bounds a prefix, which the engine looks up between two steps. It is 2 million tokens in the smallest blocks.
const maxNames = 1 << 18

var errGivenUp = errors.New("the worker that was fetching gave up")

// Prompt binds a transfer to a prefix. Its last name covers the model, the cache salt and every token.
func Prompt(names []blockname.Name, blockSize int) kvconnector.Prompt {
	return kvconnector.Prompt{Digest: names[len(names)-1], Tokens: len(names) * blockSize}
}

// Receive takes a claim to its end, or aborts it once stop is closed. If the error is nil, sink
// holds verified KV with this worker's numerics. Either way nothing writes to it any more.
func Receive(wait leg.Selector, stop leg.Signal, claim kvconnector.Import, first int, sink kvconnector.Sink) error {
	offered := claim.Offered()
	if wait([4]leg.Signal{offered, claim.Done(), stop}) == offered {
		claim.Want(first, sink)
	}
	switch report := Settle(wait, stop, claim); {
	case report.Outcome != kvconnector.OK:
		return fmt.Errorf("KV transfer %s: %w", report.Outcome, report.Cause)
	case !report.SameNumerics:
		return errors.New("the peer's kernels have other numerics")
	}
	return nil
}

// Settle waits until a transfer has stopped copying, and aborts it once stop is closed.
func Settle(wait leg.Selector, stop leg.Signal, transfer kvconnector.Transfer) kvconnector.Report {
	if wait([4]leg.Signal{transfer.Done(), stop}) == stop {
		transfer.Abort(errGivenUp)
	}
	return transfer.Report()
}

func namesMessage(names []blockname.Name) [][]byte {
	message := make([][]byte, len(names))
	for i := range names {
		message[i] = names[i][:]
	}
	return message
}

func namesOf(message [][]byte) ([]blockname.Name, error) {
	if len(message) > maxNames {
		return nil, fmt.Errorf("a prefix has %d blocks; the limit is %d", len(message), maxNames)
	}
	names := make([]blockname.Name, len(message))
	for i, name := range message {
		if len(name) != len(names[i]) {
			return nil, fmt.Errorf("name %d has %d bytes, not %d", i, len(name), len(names[i]))
		}
		names[i] = blockname.Name(name)
	}
	return names, nil
}

package handoff

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

// ending is how a transfer ended, or is to end.
type ending struct {
	outcome kvconnector.Outcome
	cause   error
}

var delivered = ending{outcome: kvconnector.OK}

func aborted(cause error) ending {
	if cause == nil {
		cause = errors.New("aborted")
	}
	return ending{kvconnector.Aborted, cause}
}

func expired(format string, args ...any) ending {
	return ending{kvconnector.Expired, fmt.Errorf(format, args...)}
}

func rejected(format string, args ...any) ending {
	return ending{kvconnector.Rejected, fmt.Errorf(format, args...)}
}

// notice returns the abort that tells the peer of e.
func (e ending) notice(id string) message {
	return message{Kind: kindAbort, ID: id, Outcome: e.outcome, Cause: clip(e.cause.Error())}
}

// endingFrom reads a peer's abort. Whatever it says, it cannot mean OK.
func endingFrom(m message) ending {
	end := aborted(errors.New(clip(m.Cause)))
	if m.Outcome == kvconnector.Expired || m.Outcome == kvconnector.Rejected {
		end.outcome = m.Outcome
	}
	return end
}

func clip(cause string) string { return cause[:min(len(cause), maxCauseBytes)] }

// idsOf returns the ids that match in a fixed order, so that a simulation replays.
func idsOf[T any](byID map[string]T, matches func(T) bool) (ids []string) {
	for id, value := range byID {
		if matches(value) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// transfer is the state that both ends keep. Other goroutines read report only
// after done is closed; all else belongs to the node's goroutine.
type transfer struct {
	id     string
	prompt kvconnector.Prompt
	// wantedAt is zero until the want has been sent or received.
	wantedAt time.Time
	// unsent has, for each layer, the wanted blocks that have not travelled.
	unsent   []span
	checksum uint64
	report   kvconnector.Report
	done     chan struct{}
}

func newTransfer(id string, prompt kvconnector.Prompt) transfer {
	return transfer{id: id, prompt: prompt, done: make(chan struct{})}
}

func (t *transfer) wanted() bool { return !t.wantedAt.IsZero() }

func (t *transfer) ended() bool { return t.report.Outcome != "" }

// begin records the want, given the blocks of each layer that it asks for.
func (t *transfer) begin(wanted []span, now time.Time) { t.wantedAt, t.unsent = now, wanted }

// advance records a chunk that has been sent or stored.
func (t *transfer) advance(chunk Chunk, sum uint64, blockBytes int) {
	t.checksum = chain(t.checksum, chunk, sum)
	for i := range chunk.Layers {
		t.unsent[chunk.Layer+i].next += chunk.Count
	}
	t.report.Bytes += int64(chunk.Bytes(blockBytes))
}

// complete reports whether every wanted block has travelled.
func (t *transfer) complete() bool {
	return t.wanted() && !slices.ContainsFunc(t.unsent, func(s span) bool { return s.next != s.end })
}

func (t *transfer) finish(end ending, with pairing, now time.Time) {
	t.report.Outcome, t.report.Cause = end.outcome, end.cause
	t.report.Connector, t.report.SameNumerics = with.connector(), with.sameNumerics
	if t.wanted() {
		t.report.Duration = now.Sub(t.wantedAt)
	}
	close(t.done)
}

// Done implements kvconnector.Transfer.
func (t *transfer) Done() <-chan struct{} { return t.done }

// Report implements kvconnector.Transfer.
func (t *transfer) Report() kvconnector.Report {
	<-t.done
	return t.report
}

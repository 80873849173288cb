package kvevents

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/pebbe/zmq4"

	"github.com/baton-serving/baton/internal/cluster/zsock"
)

// maxReplayBytes bounds the batches kept, whatever buffer_steps says.
const maxReplayBytes = 256 << 20

// A ROUTER drops what exceeds its queue, and learns that messages have left it only after up to half
// of the queue has. So the queue has room for two whole replays, and replaySlack messages more.
const replaySlack = 1000

func sequenceFrame(sequence uint64) []byte { return binary.BigEndian.AppendUint64(nil, sequence) }

// replayBuffer keeps the latest batches. It is safe for concurrent use.
type replayBuffer struct {
	limit int

	mu sync.Mutex
	// first is the sequence number of batches[0].
	first   uint64
	batches [][]byte
	bytes   int
}

// add returns the batch's sequence number.
func (b *replayBuffer) add(batch []byte) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	sequence := b.first + uint64(len(b.batches))
	b.batches, b.bytes = append(b.batches, batch), b.bytes+len(batch)
	for len(b.batches) > b.limit || b.bytes > maxReplayBytes {
		b.bytes -= len(b.batches[0])
		b.batches[0] = nil
		b.batches, b.first = b.batches[1:], b.first+1
	}
	return sequence
}

// since returns the batches from start on that are still kept, and the sequence number of the first.
func (b *replayBuffer) since(start uint64) (batches [][]byte, first uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	first = max(start, b.first)
	return slices.Clone(b.batches[min(first-b.first, uint64(len(b.batches))):]), first
}

// serveReplays returns when the socket's context is terminated.
func (p *Publisher) serveReplays(socket *zmq4.Socket) error {
	for {
		// The client's routing id, an empty delimiter, and a sequence number.
		parts, err := zsock.Receive(socket, 0, 3)
		switch {
		case err != nil && !errors.Is(err, zsock.ErrTooManyParts):
			return err
		case err != nil || len(parts) != 3 || len(parts[2]) != 8:
			p.warnings.Do(func() { p.log.Warn("a request to replay KV events is not an empty frame and then 8 bytes") })
		default:
			if err := p.replay(socket, parts[0], binary.BigEndian.Uint64(parts[2])); err != nil {
				return err
			}
		}
	}
}

func (p *Publisher) replay(socket *zmq4.Socket, client []byte, start uint64) error {
	batches, first := p.buffer.since(start)
	for i, batch := range batches {
		if _, err := socket.SendMessage(client, "", p.cfg.Topic, sequenceFrame(first+uint64(i)), batch); err != nil {
			return err
		}
	}
	_, err := socket.SendMessage(client, "", "", sequenceFrame(math.MaxUint64), "")
	return err
}

package handoff

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/baton-serving/baton/kvconnector"
)

// hostChunkBytes keeps each copy short, since one goroutine serves every transfer.
const hostChunkBytes = 1 << 20

// HostPath is what paths through host memory have in common.
type HostPath struct{ BlockBytes int }

// Poll implements Path.
func (HostPath) Poll() (PathState, error) { return Idle, nil }

// MaxChunkBytes implements Path.
func (l HostPath) MaxChunkBytes() int { return max(hostChunkBytes, l.BlockBytes) }

// Expect implements Receiver.
func (HostPath) Expect(Chunk) {}

// Read fills dst, which has the chunk's size, and returns its checksum.
func (l HostPath) Read(source kvconnector.Source, chunk Chunk, dst []byte) (uint64, error) {
	err := l.eachLayer(chunk, dst, source.ReadBlocks)
	return xxh3.Hash(dst), err
}

// Write is the inverse of Read. It takes the checksum after the copy, so that damage to shared
// memory at any time before the copy ends is found.
func (l HostPath) Write(sink kvconnector.Sink, chunk Chunk, src []byte) (uint64, error) {
	if want := chunk.Bytes(l.BlockBytes); len(src) != want {
		return 0, fmt.Errorf("a chunk of %d bytes came with %d", want, len(src))
	}
	err := l.eachLayer(chunk, src, sink.WriteBlocks)
	return xxh3.Hash(src), err
}

func (l HostPath) eachLayer(chunk Chunk, data []byte, move func(layer, first, count int, data []byte) error) error {
	size := chunk.Count * l.BlockBytes
	for i := range chunk.Layers {
		if err := move(chunk.Layer+i, chunk.First, chunk.Count, data[i*size:(i+1)*size]); err != nil {
			return err
		}
	}
	return nil
}

// Frames returns the carrier that puts each chunk in its own data message.
func Frames(format kvconnector.Format) Carrier {
	return &frames{HostPath: HostPath{format.BlockBytes}, draft: func(size int) []byte { return make([]byte, size) }}
}

// frames keeps no state for a link.
type frames struct {
	HostPath
	// draft returns room for a chunk. A Node makes it that of its Drafter.
	draft func(size int) []byte
}

type framePath struct{ *frames }

func (*frames) Name() string                                  { return kvconnector.ZMQ }
func (f *frames) OpenSender(Peer) (Sender, []byte, error)     { return framePath{f}, nil, nil }
func (f *frames) OpenReceiver(Peer, []byte) (Receiver, error) { return framePath{f}, nil }
func (*frames) Close() error                                  { return nil }

func (framePath) Transport() string { return "tcp" }
func (framePath) Close()            {}

func (l framePath) Send(source kvconnector.Source, chunk Chunk) ([]byte, uint64, error) {
	payload := l.draft(chunk.Bytes(l.BlockBytes))
	sum, err := l.Read(source, chunk, payload)
	return payload, sum, err
}

func (l framePath) Store(sink kvconnector.Sink, chunk Chunk, payload []byte) (uint64, error) {
	if sink == nil {
		return 0, nil
	}
	return l.Write(sink, chunk, payload)
}

package handoff

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/kvconnector"
)

const slotBytes = 8

// simPool has a number for each block, each layer that a block has room for, and each slot.
type simPool struct {
	blocks, blockSize, groups int
	layers                    []Layer
	slots                     []uint64
}

func newSimPool(w *world, blocks int) *simPool {
	return &simPool{blocks, w.format.BlockSize, len(w.groups), w.layers, make([]uint64, w.format.Layers*blocks*w.format.BlockSize)}
}

// slot takes a block table, or for a layer of recurrent state that state's blocks.
func (p *simPool) slot(layer int, table []device.BlockID, position int) *uint64 {
	entry := position / p.blockSize
	if p.layers[layer].of.Blocks == 0 {
		entry = entry*p.groups + p.layers[layer].Group
	}
	block := table[entry]
	if block == device.NoBlock {
		panic(finding("a position that is needed has no block"))
	}
	return &p.slots[(p.layers[layer].Index*p.blocks+int(block))*p.blockSize+position%p.blockSize]
}

// pages returns the slots of a block, for each layer that it has room for.
func (p *simPool) pages(block int) (pages [][]uint64) {
	for index := range p.layers {
		pages = append(pages, p.slots[(index*p.blocks+block)*p.blockSize:][:p.blockSize])
	}
	return pages
}

func (p *simPool) read(block int) []uint64 { return slices.Concat(p.pages(block)...) }

func (p *simPool) write(block int, slots []uint64) {
	for index, page := range p.pages(block) {
		copy(page, slots[index*p.blockSize:])
	}
}

// simView is a leg's source or sink. It goes on meaning the same blocks, whoever has them.
type simView struct {
	leg           *simLeg
	blocks, state []device.BlockID
}

// slot counts from the start of the block first.
func (v *simView) slot(layer, first, index int) *uint64 {
	table := v.blocks
	if v.leg.layers[layer].of.Blocks != 0 {
		table = v.state
	}
	return v.leg.kv.slot(layer, table, first*v.leg.format.BlockSize+index)
}

func (v *simView) ReadBlocks(layer, first, _ int, dst []byte) error {
	v.leg.require(!v.leg.transfer().ended(), "blocks were read after their transfer had ended")
	return mappedView{v}.ReadBlocks(layer, first, 0, dst)
}

func (v *simView) WriteBlocks(layer, first, _ int, src []byte) error {
	v.leg.require(!v.leg.transfer().ended(), "a block was written after its transfer had ended")
	for i := range len(src) / slotBytes {
		*v.slot(layer, first, i) = binary.LittleEndian.Uint64(src[i*slotBytes:])
	}
	return nil
}

// mappedView is a source as a peer sees it that has mapped the pool, at any time.
type mappedView struct{ *simView }

func (v mappedView) ReadBlocks(layer, first, _ int, dst []byte) error {
	for i := range len(dst) / slotBytes {
		binary.LittleEndian.PutUint64(dst[i*slotBytes:], *v.slot(layer, first, i))
	}
	return nil
}

// simCarrier is a carrier and all its paths. Its chunks are small, so that the
// window fills, and like NCCL it at times has no room. Where the importer
// maps, it copies from the exporter's pool as CUDA IPC does, and ignores the payload.
type simCarrier struct {
	HostPath
	worker      *simWorker
	chunkBlocks int
	maps        bool
	lastSink    kvconnector.Sink
}

func newSimCarrier(w *simWorker) *simCarrier {
	return &simCarrier{HostPath: HostPath{w.format.BlockBytes}, worker: w, chunkBlocks: 1 << w.IntN(5), maps: w.oneIn(2)}
}

type simPath struct{ *simCarrier }

func (*simCarrier) Name() string                                  { return "sim" }
func (c *simCarrier) OpenSender(Peer) (Sender, []byte, error)     { return simPath{c}, nil, nil }
func (c *simCarrier) OpenReceiver(Peer, []byte) (Receiver, error) { return simPath{c}, nil }
func (*simCarrier) Close() error                                  { return nil }

func (simPath) Transport() string    { return "sim" }
func (simPath) Close()               {}
func (l simPath) MaxChunkBytes() int { return l.chunkBlocks * l.BlockBytes }

func (l simPath) Send(source kvconnector.Source, chunk Chunk) ([]byte, uint64, error) {
	if l.worker.oneIn(16) {
		return nil, 0, ErrNotYet
	}
	layers := l.worker.layers
	l.worker.require(layers[chunk.Layer].Group == layers[chunk.Layer+chunk.Layers-1].Group, "a chunk spans two groups")
	data := make([]byte, chunk.Bytes(l.BlockBytes))
	sum, err := l.Read(source, chunk, data)
	return data, sum, err
}

func (l simPath) Store(sink kvconnector.Sink, chunk Chunk, payload []byte) (uint64, error) {
	if sink == nil {
		l.worker.counts[discardedChunk]++
		if l.worker.bug != writesAfterAbort || l.lastSink == nil {
			return 0, nil
		}
		sink = l.lastSink
	}
	if l.lastSink = sink; l.maps {
		prefill := sink.(*simView).leg.request.prefill
		if prefill.dead {
			return 0, errors.New("the mapping is gone")
		}
		sent := xxh3.Hash(payload)
		payload = make([]byte, len(payload))
		if now, _ := l.Read(mappedView{prefill.export.source.(*simView)}, chunk, payload); now != sent && prefill.export.ended() {
			l.worker.counts[readReusedBlocks]++
		}
	}
	return l.Write(sink, chunk, payload)
}

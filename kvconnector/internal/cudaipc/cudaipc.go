// Package cudaipc is the carrier for GPU workers on one host. Each importing rank
// maps the pools of the exporting ranks that hold its heads, and copies from them
// into its own, so KV moves once and only a pool's owner writes to it.
//
// The exporter sums each chunk as it names it, and the importer sums what it
// copied. So blocks that were given up and reused meanwhile fail the checksum.
package cudaipc

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/gpupool"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
	"github.com/baton-serving/baton/kvconnector/internal/hostmem"
)

const (
	// A chunk must be this large for its launch to cost little beside its copy.
	maxChunkBytes = 256 << 20
	// maxChunkBlocks keeps a chunk's list of block ids within a frame.
	maxChunkBlocks = 1 << 16
	idBytes        = 4
	handleBytes    = len(driver.IPCHandle{})
)

// setup describes the exporter's pools.
type setup struct {
	Host string `msgpack:"host"`
	// Handles has each rank's, end to end.
	Handles     []byte `msgpack:"handle"`
	Blocks      int    `msgpack:"blocks"`
	LayerStride int64  `msgpack:"layer_stride"`
	Layout      string `msgpack:"layout"`
	// BlockBytes is that of the format if it is missing.
	BlockBytes int `msgpack:"block_bytes"`
}

type carrier struct {
	pools *gpupool.Pools
	// blockBytes is that of the format, with all heads.
	blockBytes int
	host       string
	unmapping  sync.WaitGroup
}

// New returns the carrier for cfg.Shards().
func New(cfg kvconnector.Config) (handoff.Carrier, error) {
	host, err := hostmem.Host()
	if err != nil {
		return nil, err
	}
	pools, err := gpupool.Open(cfg)
	if err != nil {
		return nil, err
	}
	return &carrier{pools: pools, blockBytes: cfg.Format.BlockBytes, host: host}, nil
}

func (*carrier) Name() string { return kvconnector.SHM + "/cuda-ipc" }

func (c *carrier) Close() error {
	c.unmapping.Wait()
	return c.pools.Close()
}

func (c *carrier) OpenSender(importer handoff.Peer) (handoff.Sender, []byte, error) {
	plan, err := c.pools.Plan(importer.GPURanks)
	if err != nil {
		return nil, nil, err
	}
	ours := setup{Host: c.host, Blocks: c.pools.Blocks, LayerStride: c.pools.LayerStride, Layout: c.pools.Layout, BlockBytes: c.pools.BlockBytes}
	for _, rank := range c.pools.Ranks {
		handle, err := rank.Context.Export(rank.Base)
		if err != nil {
			return nil, nil, err
		}
		ours.Handles = append(ours.Handles, handle[:]...)
	}
	encoded, err := msgpack.Marshal(&ours)
	return &path{carrier: c, plan: plan}, encoded, err
}

func (c *carrier) OpenReceiver(exporter handoff.Peer, encoded []byte) (handoff.Receiver, error) {
	var theirs setup
	if err := msgpack.Unmarshal(encoded, &theirs); err != nil {
		return nil, err
	}
	if theirs.Host != c.host {
		return nil, errors.New("the workers are on different hosts")
	}
	plan, planErr := c.pools.Plan(exporter.GPURanks)
	if err := cmp.Or(c.pools.CheckLayout(theirs.Layout), planErr); err != nil {
		return nil, err
	}
	if len(theirs.Handles) != plan.PeerRanks*handleBytes {
		return nil, fmt.Errorf("prefill has %d ranks, and sent %d bytes of handles", plan.PeerRanks, len(theirs.Handles))
	}
	l := &path{
		carrier: c, plan: plan,
		theirs: gpupool.Shape{Blocks: theirs.Blocks, BlockBytes: cmp.Or(theirs.BlockBytes, c.blockBytes), LayerStride: theirs.LayerStride},
	}
	for _, route := range plan.Routes {
		if err := l.mapPool(route, driver.IPCHandle(theirs.Handles[route.PeerRank()*handleBytes:])); err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

// path is either end. Only the importer's has mappings.
type path struct {
	*carrier
	plan   *gpupool.Plan
	theirs gpupool.Shape
	// mapped has the exporter's pool for each route, in the context of the route's rank.
	mapped []*driver.ImportedMemory
}

func (l *path) mapPool(route gpupool.Route, handle driver.IPCHandle) error {
	mapped, err := l.pools.Ranks[route.Rank()].Context.Import(handle)
	if err != nil {
		return fmt.Errorf("cannot map prefill's pool (the GPUs need peer access, and containers shared PID and IPC namespaces): %w", err)
	}
	l.mapped = append(l.mapped, mapped)
	// A read beyond the mapping would fault, and take this worker's context with it.
	return l.plan.CheckPeerPool(l.theirs, mapped.Size())
}

func (*path) Poll() (handoff.PathState, error) { return handoff.Idle, nil }
func (*path) Transport() string                { return "cuda-ipc" }
func (*path) Expect(handoff.Chunk)             {}

func (l *path) MaxChunkBytes() int {
	return max(l.blockBytes, min(maxChunkBytes, maxChunkBlocks*l.blockBytes, l.plan.MaxChunkBytes(maxChunkBytes)))
}

func (l *path) Close() {
	for _, mapped := range l.mapped {
		// Unmapping may wait for the whole device, and other links must go on.
		l.unmapping.Go(func() { _ = mapped.Close() })
	}
}

func (l *path) Send(source kvconnector.Source, chunk handoff.Chunk) (payload []byte, sum uint64, err error) {
	ids, err := l.pools.BlockIDs(source, chunk)
	if err != nil {
		return nil, 0, err
	}
	for _, id := range ids {
		payload = binary.LittleEndian.AppendUint32(payload, uint32(id))
	}
	sum, err = l.plan.Read(chunk, ids, nil)
	return payload, sum, err
}

func (l *path) Store(sink kvconnector.Sink, chunk handoff.Chunk, payload []byte) (uint64, error) {
	if sink == nil {
		return 0, nil
	}
	if len(payload) != chunk.Count*idBytes {
		return 0, fmt.Errorf("a chunk of %d blocks came with %d bytes of ids", chunk.Count, len(payload))
	}
	theirIDs := make([]int32, chunk.Count)
	for i := range theirIDs {
		theirIDs[i] = int32(binary.LittleEndian.Uint32(payload[i*idBytes:]))
		if theirIDs[i] < 0 || int(theirIDs[i]) >= l.theirs.Blocks {
			return 0, fmt.Errorf("block %d is outside prefill's pool", theirIDs[i])
		}
	}
	ids, err := l.pools.BlockIDs(sink, chunk)
	if err != nil {
		return 0, err
	}
	from := make([]cuda.Region, len(l.mapped))
	for i, route := range l.plan.Routes {
		from[i] = l.plan.InPeerPool(route, chunk, l.mapped[i].Pointer(), l.theirs)
	}
	return l.plan.Write(chunk, ids, from, theirIDs)
}

// Package ncclpair is the carrier that moves chunks with ncclSend and ncclRecv.
// A link has a two-rank communicator for each of its routes, and a stream on each rank.
//
// NCCL has no tags and cannot cancel one transfer. So each chunk is packed into
// a staging slot, its send is posted before the data message that makes the
// peer post the receive, and the chunks of an aborted hand-off still drain. A
// posted receive therefore always has its send. Streams that share one of the
// GPU's hardware queues can still hold each other up, until a path's deadline.
//
// Both ends queue transfers by chunk and then by route. In that one order no two can
// wait for each other, so the routes of a rank share its stream, and a link takes no
// more of a GPU's cores than one communicator does.
package ncclpair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/nccl"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/gpupool"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

const (
	// MaxBufferBytes is all the staging memory that more would not speed up.
	MaxBufferBytes = 256 << 20
	maxChannels    = 64
	// Sending and receiving have slots of their own, so neither starves the other.
	slotsPerDirection = 8
	slotCount         = 2 * slotsPerDirection
	// slotsPerPath leaves room for others when a peer has frozen.
	slotsPerPath = slotsPerDirection / 2
	alignment    = 256
	idBytes      = len(nccl.UniqueID{})
	// loadTimeout allows for a driver that has to compile NCCL's kernels.
	loadTimeout = 2 * time.Minute
)

// setup invites the importer to the communicators.
type setup struct {
	// IDs has each route's, end to end.
	IDs      []byte `msgpack:"unique_id"`
	Version  int    `msgpack:"nccl_version"`
	Channels int    `msgpack:"channels"`
	Layout   string `msgpack:"layout"`
}

type carrier struct {
	library *nccl.Library
	pools   *gpupool.Pools
	// staging has each rank's.
	staging  []*driver.Memory
	channels int
	// deadline bounds one chunk's time at the head of its stream.
	deadline  time.Duration
	slotBytes int
	// The free slots. Paths that are closing give theirs back from other goroutines.
	sendSlots, receiveSlots chan slot
	closing                 sync.WaitGroup
	stuck                   atomic.Bool
	onFatal                 func(error)
	log                     *slog.Logger
}

// slot is an offset in the staging memory of every rank.
type slot int64

// New returns the carrier for cfg.Shards(). It loads NCCL's kernels and takes its
// staging memory now, since later either could wait for the whole device.
func New(cfg kvconnector.Config) (handoff.Carrier, error) {
	c := &carrier{
		channels: cmp.Or(cfg.Channels, kvconnector.DefaultChannels), deadline: 2 * cmp.Or(cfg.PeerTimeout, kvconnector.DefaultPeerTimeout),
		sendSlots: make(chan slot, slotsPerDirection), receiveSlots: make(chan slot, slotsPerDirection),
		onFatal: cfg.OnFatal, log: cmp.Or(cfg.Log, slog.Default()),
	}
	if c.channels < 1 || c.channels > maxChannels {
		return nil, fmt.Errorf("nccl_num_channels must be from 1 to %d, got %d", maxChannels, c.channels)
	}
	if os.Getenv("NCCL_COMM_ID") != "" {
		return nil, errors.New("NCCL_COMM_ID would give every pair of workers one meeting place, which anyone could join: unset it")
	}
	buffer := int(min(cmp.Or(cfg.BufferBytes, MaxBufferBytes), MaxBufferBytes))
	c.slotBytes = (buffer - alignment) / slotCount / alignment * alignment
	if bytes := cfg.Shards().BlockBytes; c.slotBytes < bytes {
		return nil, fmt.Errorf("kv_buffer_size must be at least %d bytes", slotCount*(bytes+alignment)+alignment)
	}
	var err error
	if c.library, err = nccl.Load(); err != nil {
		return nil, err
	}
	if c.pools, err = gpupool.Open(cfg); err != nil {
		return nil, err
	}
	for _, rank := range c.pools.Ranks {
		if err := c.prepare(rank.Context); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	for i := range slotsPerDirection {
		c.sendSlots <- slot(alignment + 2*i*c.slotBytes)
		c.receiveSlots <- slot(alignment + (2*i+1)*c.slotBytes)
	}
	return c, nil
}

// prepare makes the next rank's GPU ready for communicators.
func (c *carrier) prepare(gpu *driver.Context) error {
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	if err := c.library.LoadKernels(ctx, gpu); err != nil {
		if errors.Is(err, nccl.ErrStuck) {
			c.giveUp(err)
		}
		return err
	}
	// The first bytes are the scratch that communicators warm up with.
	staging, err := gpu.Alloc(int64(alignment + slotCount*c.slotBytes))
	if err != nil {
		return fmt.Errorf("cannot take NCCL's staging memory: %w", err)
	}
	c.staging = append(c.staging, staging)
	return nil
}

func (*carrier) Name() string { return kvconnector.NCCL }

// Terms implements handoff.Particular. The listener behind a unique id ends only
// when both ranks have reached it, so one that is declined would stay for good.
func (c *carrier) Terms() string {
	return fmt.Sprintf("NCCL %v with the layout %q", c.library.Version, c.pools.Layout)
}

// CheckLimit implements handoff.Limited.
func (c *carrier) CheckLimit() error { return c.library.CheckLeaks() }

func (c *carrier) OpenSender(importer handoff.Peer) (handoff.Sender, []byte, error) {
	plan, err := c.pools.Plan(importer.GPURanks)
	if err != nil {
		return nil, nil, err
	}
	ours := setup{Version: int(c.library.Version), Channels: c.channels, Layout: c.pools.Layout}
	for range plan.Routes {
		id, err := c.library.NewUniqueID()
		if err != nil {
			return nil, nil, err
		}
		ours.IDs = append(ours.IDs, id[:]...)
	}
	encoded, err := msgpack.Marshal(&ours)
	if err != nil {
		return nil, nil, err
	}
	l, err := c.connect(plan, ours.IDs, nccl.Config{Rank: 0, MaxCTAs: c.channels}, c.sendSlots)
	if err != nil {
		return nil, nil, err
	}
	return sender{l}, encoded, nil
}

func (c *carrier) OpenReceiver(exporter handoff.Peer, encoded []byte) (handoff.Receiver, error) {
	var theirs setup
	if err := msgpack.Unmarshal(encoded, &theirs); err != nil {
		return nil, err
	}
	if version := nccl.Version(theirs.Version); version != c.library.Version {
		return nil, fmt.Errorf("prefill has NCCL %v and decode has %v", version, c.library.Version)
	}
	plan, planErr := c.pools.Plan(exporter.GPURanks)
	if err := cmp.Or(c.pools.CheckLayout(theirs.Layout), planErr); err != nil {
		return nil, err
	}
	if len(theirs.IDs) != len(plan.Routes)*idBytes {
		return nil, fmt.Errorf("prefill sent %d bytes of ids for %d communicators", len(theirs.IDs), len(plan.Routes))
	}
	// Both ranks must ask for as many channels, so prefill's setting holds.
	l, err := c.connect(plan, theirs.IDs, nccl.Config{Rank: 1, MaxCTAs: min(max(theirs.Channels, 1), maxChannels)}, c.receiveSlots)
	if err != nil {
		return nil, err
	}
	return &receiver{path: l}, nil
}

func (c *carrier) Close() (err error) {
	c.closing.Wait()
	if c.stuck.Load() {
		return nccl.ErrStuck // freeing memory would wait for it too
	}
	for _, staging := range c.staging {
		err = errors.Join(err, staging.Close())
	}
	return errors.Join(err, c.pools.Close())
}

// giveUp reports a communicator that would not end. Its path's streams and slots are lost.
func (c *carrier) giveUp(cause error) {
	c.stuck.Store(true)
	c.log.Error("an NCCL communicator cannot be aborted; only a restart frees the GPU", "cause", cause, "nccl_log", c.library.LogTail())
	if c.onFatal != nil {
		c.onFatal(fmt.Errorf("an NCCL communicator cannot be aborted: %w", cause))
	}
}

// Package ncclpair is the carrier that moves chunks with ncclSend and ncclRecv,
// over a two-rank communicator and a stream for each link.
//
// NCCL has no tags and cannot cancel one transfer. So each chunk is packed into
// a staging slot, its send is posted before the data message that makes the
// peer post the receive, and the chunks of an aborted hand-off still drain. A
// posted receive therefore always has its send. Streams that share one of the
// GPU's hardware queues can still hold each other up, until a path's deadline.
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
	// slotsPerPath leaves room for others when a peer has frozen.
	slotsPerPath = slotsPerDirection / 2
	alignment    = 256
	// loadTimeout allows for a driver that has to compile NCCL's kernels.
	loadTimeout = 2 * time.Minute
)

// setup invites the importer to a communicator.
type setup struct {
	ID       []byte `msgpack:"unique_id"`
	Version  int    `msgpack:"nccl_version"`
	Channels int    `msgpack:"channels"`
	Layout   string `msgpack:"layout"`
}

type carrier struct {
	library  *nccl.Library
	pool     *gpupool.Pool
	staging  *driver.Memory
	channels int
	// deadline bounds one chunk's time at the head of its stream.
	deadline  time.Duration
	slotBytes int
	// The free slots. Paths that are closing give theirs back from other goroutines.
	sendSlots, receiveSlots chan driver.Pointer
	closing                 sync.WaitGroup
	stuck                   atomic.Bool
	onFatal                 func(error)
	log                     *slog.Logger
}

// New returns the carrier for cfg.GPU. It loads NCCL's kernels and takes its
// staging memory now, since later either could wait for the whole device.
func New(cfg kvconnector.Config) (handoff.Carrier, error) {
	c := &carrier{
		channels: cmp.Or(cfg.Channels, kvconnector.DefaultChannels), deadline: 2 * cmp.Or(cfg.PeerTimeout, kvconnector.DefaultPeerTimeout),
		sendSlots: make(chan driver.Pointer, slotsPerDirection), receiveSlots: make(chan driver.Pointer, slotsPerDirection),
		onFatal: cfg.OnFatal, log: cmp.Or(cfg.Log, slog.Default()),
	}
	if c.channels < 1 || c.channels > maxChannels {
		return nil, fmt.Errorf("nccl_num_channels must be from 1 to %d, got %d", maxChannels, c.channels)
	}
	if os.Getenv("NCCL_COMM_ID") != "" {
		return nil, errors.New("NCCL_COMM_ID would give every pair of workers one meeting place, which anyone could join: unset it")
	}
	const slots = 2 * slotsPerDirection
	buffer := int(min(cmp.Or(cfg.BufferBytes, MaxBufferBytes), MaxBufferBytes))
	c.slotBytes = (buffer - alignment) / slots / alignment * alignment
	if c.slotBytes < cfg.Format.BlockBytes {
		return nil, fmt.Errorf("kv_buffer_size is %d bytes, and must be at least %d", buffer, slots*(cfg.Format.BlockBytes+alignment)+alignment)
	}
	var err error
	if c.library, err = nccl.Load(); err != nil {
		return nil, err
	}
	if c.pool, err = gpupool.Open(cfg); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	if err := c.library.LoadKernels(ctx, c.pool.Context); errors.Is(err, nccl.ErrStuck) {
		c.giveUp(err)
		return nil, err
	} else if err != nil {
		return nil, errors.Join(err, c.pool.Close())
	}
	// The first bytes are the scratch that communicators warm up with.
	if c.staging, err = c.pool.Context.Alloc(int64(alignment + slots*c.slotBytes)); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot take %d bytes of staging memory: %w", buffer, err), c.pool.Close())
	}
	for i := range slotsPerDirection {
		c.sendSlots <- c.staging.Pointer().Add(int64(alignment + 2*i*c.slotBytes))
		c.receiveSlots <- c.staging.Pointer().Add(int64(alignment + (2*i+1)*c.slotBytes))
	}
	return c, nil
}

func (*carrier) Name() string { return kvconnector.NCCL }

// Terms implements handoff.Particular. The listener behind a unique id ends only
// when both ranks have reached it, so one that is declined would stay for good.
func (c *carrier) Terms() string {
	return fmt.Sprintf("NCCL %v with the layout %q", c.library.Version, c.pool.Layout)
}

// CheckLimit implements handoff.Limited.
func (c *carrier) CheckLimit() error { return c.library.CheckLeaks() }

func (c *carrier) OpenSender() (handoff.Sender, []byte, error) {
	id, err := c.library.NewUniqueID()
	if err != nil {
		return nil, nil, err
	}
	encoded, err := msgpack.Marshal(&setup{ID: id[:], Version: int(c.library.Version), Channels: c.channels, Layout: c.pool.Layout})
	if err != nil {
		return nil, nil, err
	}
	l, err := c.connect(nccl.Config{ID: id, Rank: 0, MaxCTAs: c.channels}, c.sendSlots)
	if err != nil {
		return nil, nil, err
	}
	return sender{l}, encoded, nil
}

func (c *carrier) OpenReceiver(encoded []byte) (handoff.Receiver, error) {
	var theirs setup
	if err := msgpack.Unmarshal(encoded, &theirs); err != nil {
		return nil, err
	}
	if version := nccl.Version(theirs.Version); version != c.library.Version {
		return nil, fmt.Errorf("prefill has NCCL %v and decode has %v", version, c.library.Version)
	}
	if err := c.pool.CheckLayout(theirs.Layout); err != nil {
		return nil, err
	}
	// Both ranks must ask for as many channels, so prefill's setting holds.
	config := nccl.Config{Rank: 1, MaxCTAs: min(max(theirs.Channels, 1), maxChannels)}
	copy(config.ID[:], theirs.ID)
	l, err := c.connect(config, c.receiveSlots)
	if err != nil {
		return nil, err
	}
	return &receiver{path: l}, nil
}

func (c *carrier) Close() error {
	c.closing.Wait()
	if c.stuck.Load() {
		return nccl.ErrStuck // freeing memory would wait for it too
	}
	return errors.Join(c.staging.Close(), c.pool.Close())
}

// giveUp reports a communicator that would not end. Its stream and slots are lost.
func (c *carrier) giveUp(cause error) {
	c.stuck.Store(true)
	c.log.Error("an NCCL communicator cannot be aborted; only a restart frees the GPU", "cause", cause, "nccl_log", c.library.LogTail())
	if c.onFatal != nil {
		c.onFatal(fmt.Errorf("an NCCL communicator cannot be aborted: %w", cause))
	}
}

package conformance_test

import (
	"cmp"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"net/rpc"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/worker/gpushards"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/auto"
	"github.com/baton-serving/baton/kvconnector/nccl"
	"github.com/baton-serving/baton/kvconnector/shm"
	"github.com/baton-serving/baton/kvconnector/zmq"
)

// endVariable makes the test binary serve End on its standard streams.
const endVariable = "BATON_CONFORMANCE_END"

func TestMain(m *testing.M) {
	if os.Getenv(endVariable) == "" {
		// Most cases only wait for a deadline, so by default more run at once than a small host has cores.
		if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
			panic(err)
		}
		os.Exit(m.Run())
	}
	if err := rpc.Register(&End{prompts: map[string]*prompt{}}); err != nil {
		panic(err)
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

var openers = map[string]func(kvconnector.Config) (kvconnector.Connector, error){
	"auto": auto.Open, kvconnector.ZMQ: zmq.Open, kvconnector.SHM: shm.Open, kvconnector.NCCL: nccl.Open,
}

// End is a worker with a KV pool and a connector, and no model.
type End struct {
	connector kvconnector.Connector
	// open starts a connector, which is a new peer to others each time.
	open   func() (kvconnector.Connector, error)
	fatal  atomic.Pointer[error]
	kv     device.KVCache
	layout *device.KVLayout
	// recorder is nil unless the settings ask for it.
	recorder *recorder

	mu      sync.Mutex
	prompts map[string]*prompt
	taken   int
}

// Settings start an End.
type Settings struct {
	Connector string
	GPU       bool
	// Ordinal is the first GPU to use, unless that leaves less than half of the host's.
	Ordinal int
	// Ranks is 0 for a single pool that the connector is given as Config.GPU, with no heads.
	Ranks int
	Shape device.KVShape
	// Recorded gives the connector just one carrier, under a recorder.
	Recorded bool

	Address, Numerics, Quantization string
	ClusterKey                      string
	SendType                        kvconnector.SendType
	Lease, PeerTimeout              time.Duration
	BufferBytes                     int64
}

// Call is the arguments of every method that is about one transfer.
type Call struct {
	ID string
	// Prompt stands for the prompt's text, and decides its digest and its KV.
	Prompt               byte
	Tokens, First, Layer int
	Address              string
	// SwapHeadsIn lists the layers in whose last block Fill exchanges two heads.
	SwapHeadsIn []int
}

// Ending is a Report that can be sent.
type Ending struct {
	kvconnector.Report
	Why string
}

func (e *End) Open(s Settings, port *int) (err error) {
	cfg := kvconnector.Config{
		Address: s.Address, Numerics: s.Numerics, SendType: s.SendType, Lease: s.Lease, PeerTimeout: s.PeerTimeout, BufferBytes: s.BufferBytes,
		ClusterKey: s.ClusterKey, OnFatal: func(cause error) { e.fatal.Store(&cause) },
	}
	if e.kv, err = openPool(s, &cfg); err != nil {
		return err
	}
	e.layout = e.kv.Layout()
	cfg.Format = kvconnector.Format{
		Quantization: s.Quantization, Layout: e.layout.String(), Layers: len(e.layout.Pages), BlockSize: e.layout.BlockSize, BlockBytes: e.layout.PageBytes,
		Groups: kvconnector.DescribeGroups(gpushards.GroupsOf(e.layout)),
	}
	e.open = func() (kvconnector.Connector, error) {
		if s.Recorded {
			return e.openRecorded(s, cfg)
		}
		return openers[s.Connector](cfg)
	}
	if e.connector, err = e.open(); err == nil {
		*port = e.connector.Port()
	}
	return err
}

func (e *End) Close(_ Call, _ *bool) error { return e.connector.Close() }

// Reopen replaces the connector, and keeps the process.
func (e *End) Reopen(_ Call, _ *bool) (err error) {
	if err = e.connector.Close(); err == nil {
		e.connector, err = e.open()
	}
	return err
}

// Fatal returns what OnFatal has been told, if anything.
func (e *End) Fatal(_ Call, text *string) error {
	if cause := e.fatal.Load(); cause != nil {
		*text = (*cause).Error()
	}
	return nil
}

func (e *End) Status(_ Call, status *kvconnector.Status) error {
	*status = e.connector.Status()
	return nil
}

func (e *End) Evict(_ Call, _ *bool) error {
	e.connector.EvictUnwanted()
	return nil
}

func (e *End) Export(c Call, _ *bool) error {
	return e.begin(c, func(p *prompt, id kvconnector.TransferID, text kvconnector.Prompt) (err error) {
		p.export, err = e.connector.Export(id, text)
		p.transfer = p.export
		return err
	})
}

func (e *End) Import(c Call, _ *bool) error {
	return e.begin(c, func(p *prompt, id kvconnector.TransferID, text kvconnector.Prompt) (err error) {
		p.claim, err = e.connector.Import(id, text, c.Address)
		p.transfer = p.claim
		return err
	})
}

func (e *End) begin(c Call, open func(*prompt, kvconnector.TransferID, kvconnector.Prompt) error) error {
	id, err := kvconnector.ParseTransferID(c.ID)
	if err != nil {
		return err
	}
	p := &prompt{End: e, tokens: c.Tokens}
	if err := open(p, id, kvconnector.Prompt{Digest: [32]byte{c.Prompt}, Tokens: c.Tokens}); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, group := range gpushards.GroupsOf(e.layout) {
		blocks := make([]device.BlockID, cmp.Or(group.Blocks, (c.Tokens+e.layout.BlockSize-1)/e.layout.BlockSize))
		for i := range blocks {
			// Pools have a power of two of blocks, so this scatters and does not repeat.
			e.taken++
			blocks[i] = device.BlockID((e.taken*37 + os.Getpid()) % e.layout.Blocks)
		}
		p.blocks = append(p.blocks, blocks)
	}
	e.prompts[c.ID] = p
	return nil
}

func (e *End) find(c Call) *prompt {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.prompts[c.ID]
}

// Fill writes values that spell the call's prompt, their layer and their place.
func (e *End) Fill(c Call, _ *bool) error {
	p := e.find(c)
	for layer := range len(e.layout.Pages) {
		data := make([]byte, len(p.blocksOf(layer))*e.layout.PageBytes)
		for at := 0; at < len(data); at += 64 {
			binary.LittleEndian.PutUint64(data[at+at/64%8*8:], uint64(c.Prompt)<<56|uint64(layer)<<48|uint64(at))
		}
		if slices.Contains(c.SwapHeadsIn, layer) {
			swapHeads(data[len(data)-e.layout.PageBytes:], gpushards.HeadsOf(e.layout)[e.layout.Pages[layer].Group])
		}
		if err := e.kv.WriteBlocks(layer, p.blocksOf(layer), data); err != nil {
			return err
		}
	}
	return nil
}

// swapHeads exchanges the two heads that lie at the same address on the ranks of a worker of size 2.
// Of a single head it exchanges the halves, which such a worker's ranks carry.
func swapHeads(page []byte, heads kvconnector.Heads) {
	half := heads.Count * heads.Bytes / 2
	first, middle := page[:min(heads.Bytes, half)], page[half:]
	for i := range first {
		first[i], middle[i] = middle[i], first[i]
	}
}

// Contents hashes each block of each layer.
func (e *End) Contents(c Call, sums *[][]uint64) error {
	p, size := e.find(c), e.layout.PageBytes
	*sums = make([][]uint64, len(e.layout.Pages))
	for layer := range *sums {
		blocks := len(p.blocksOf(layer))
		data := make([]byte, blocks*size)
		if err := p.ReadBlocks(layer, 0, blocks, data); err != nil {
			return err
		}
		for block := range blocks {
			(*sums)[layer] = append((*sums)[layer], xxh3.Hash(data[block*size:(block+1)*size]))
		}
	}
	return nil
}

func (e *End) Offer(c Call, _ *bool) error {
	e.find(c).export.Offer(e.find(c).transferred())
	return nil
}

// Computed reports the layers below c.Layer as final for c.Tokens.
func (e *End) Computed(c Call, _ *bool) error {
	for layer := range c.Layer {
		e.find(c).export.Computed(layer, c.Tokens)
	}
	return nil
}

// Flush says how many bytes had been read from the prompt when it returned.
func (e *End) Flush(c Call, moved *int64) error {
	e.find(c).export.Flush()
	return e.Moved(c, moved)
}

// Moved says how many bytes have been read or written through the host.
func (e *End) Moved(c Call, moved *int64) error {
	*moved = e.find(c).moved.Load()
	return nil
}

func (e *End) Offered(c Call, offered *bool) error {
	select {
	case <-e.find(c).claim.Offered():
		*offered = true
	default:
	}
	return nil
}

// Want waits for the offer first.
func (e *End) Want(c Call, _ *bool) error {
	p := e.find(c)
	select {
	case <-p.claim.Offered():
		p.claim.Want(c.First, p.transferred())
		return nil
	case <-p.claim.Done():
		return p.claim.Report().Cause
	}
}

func (e *End) Abort(c Call, _ *bool) error {
	e.find(c).transfer.Abort(errors.New("the test gave up"))
	return nil
}

func (e *End) Report(c Call, ending *Ending) error {
	if ending.Report = e.find(c).transfer.Report(); ending.Cause != nil {
		ending.Why, ending.Cause = ending.Cause.Error(), nil
	}
	return nil
}

// TimeCopy measures a plain copy of c.Tokens tokens' worth of the pool's memory.
func (e *End) TimeCopy(c Call, took *time.Duration) (err error) {
	*took, err = timeCopy(e.kv, c.Tokens/e.layout.BlockSize*int(e.layout.BlockBytes()))
	return err
}

// prompt is a source and a sink.
type prompt struct {
	*End
	tokens int
	// blocks has those of each group.
	blocks   [][]device.BlockID
	moved    atomic.Int64
	transfer kvconnector.Transfer
	export   kvconnector.Export
	claim    kvconnector.Import
}

func (p *prompt) blocksOf(layer int) []device.BlockID { return p.blocks[p.layout.Pages[layer].Group] }

// transferred is the prompt as a connector gets it. With one group it has only the interface that needs no more.
func (p *prompt) transferred() interface {
	kvconnector.Source
	kvconnector.Sink
} {
	if len(p.blocks) > 1 {
		return groupedPrompt{p}
	}
	return p
}

type groupedPrompt struct{ *prompt }

func (p groupedPrompt) GroupBlockIDs(group int) []int32 { return p.idsOf(group) }

func (p *prompt) BlockIDs() []int32 { return p.idsOf(0) }

func (p *prompt) idsOf(group int) (ids []int32) {
	for _, block := range p.blocks[group] {
		ids = append(ids, int32(block))
	}
	return ids
}

func (p *prompt) ReadBlocks(layer, first, count int, dst []byte) error {
	defer p.moved.Add(int64(len(dst)))
	return p.kv.ReadBlocks(layer, p.blocksOf(layer)[first:first+count], min(count*p.layout.BlockSize, p.tokens-first*p.layout.BlockSize), dst)
}

func (p *prompt) WriteBlocks(layer, first, count int, src []byte) error {
	defer p.moved.Add(int64(len(src)))
	return p.kv.WriteBlocks(layer, p.blocksOf(layer)[first:first+count], src)
}

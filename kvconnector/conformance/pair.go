package conformance

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

const (
	// patience bounds every wait. It is never a measurement.
	patience     = 90 * time.Second
	promptBlocks = 5
)

var format = kvconnector.Format{Fingerprint: "conformance", Layout: "opaque", Layers: 3, BlockSize: 16, BlockBytes: 4096}

// pair is an exporter and an importer.
type pair struct {
	*testing.T
	open     Open
	groups   []kvconnector.Group
	from, to kvconnector.Connector
}

func (p *pair) must(err error) {
	if err != nil {
		p.Fatal(err)
	}
}

// start opens an end whose deadlines are too long to be met, unless adjust shortens them.
func (p *pair) start(adjust func(*kvconnector.Config)) kvconnector.Connector {
	cfg := kvconnector.Config{Address: "127.0.0.1:0", Format: format, Lease: 2 * patience, PeerTimeout: 2 * patience, Log: slog.New(slog.DiscardHandler)}
	cfg.Format.Groups = kvconnector.DescribeGroups(p.groups)
	if adjust != nil {
		adjust(&cfg)
	}
	end, err := p.open(cfg)
	p.must(err)
	p.Cleanup(func() { _ = end.Close() }) // a rule may have closed it already
	return end
}

func (p *pair) groupOf(layer int) kvconnector.Group {
	groups := p.groups
	for ; layer >= groups[0].Layers; groups = groups[1:] {
		layer -= groups[0].Layers
	}
	return groups[0]
}

func (p *pair) address() string { return fmt.Sprint("127.0.0.1:", p.from.Port()) }

// sync makes a whole hand-off, which gives earlier messages time to arrive.
func (p *pair) sync() { p.export().offer().compute().claim().want(0).expectDelivered() }

func (p *pair) expect(transfer kvconnector.Transfer, outcomes ...kvconnector.Outcome) kvconnector.Report {
	select {
	case <-transfer.Done():
	case <-time.After(patience):
		p.Fatalf("a transfer did not end; want %s", outcomes)
	}
	report := transfer.Report()
	if !slices.Contains(outcomes, report.Outcome) || (report.Cause == nil) != (report.Outcome == kvconnector.OK) {
		p.Fatalf("a transfer ended %s (%v), want %s", report.Outcome, report.Cause, outcomes)
	}
	return report
}

func (p *pair) expectNoOffer(claim kvconnector.Import, outcomes ...kvconnector.Outcome) {
	select {
	case <-claim.Offered():
		p.Fatalf("KV was offered, want %s", outcomes)
	case <-claim.Done():
	case <-time.After(patience):
	}
	p.expect(claim, outcomes...)
}

// handOff is both ends of one transfer, and their source and sink. Its steps return it, so that they chain.
type handOff struct {
	pair     *pair
	id       kvconnector.TransferID
	prompt   kvconnector.Prompt
	exported kvconnector.Export
	imported kvconnector.Import
	first    int

	mu sync.Mutex
	// sent and received have each layer's blocks, and readable how many of them are computed.
	sent, received [][]byte
	readable       []int
}

func (p *pair) newHandOff() *handOff {
	h := &handOff{pair: p, id: kvconnector.NewTransferID(), readable: make([]int, format.Layers)}
	h.prompt = kvconnector.Prompt{Digest: sha256.Sum256([]byte(h.id.String())), Tokens: promptBlocks*format.BlockSize - 1}
	random := rand.NewChaCha8(h.prompt.Digest)
	for index := range format.Layers {
		_, blocks := h.span(index, 0)
		layer := make([]byte, blocks*format.BlockBytes)
		_, _ = random.Read(layer)
		h.sent, h.received = append(h.sent, layer), append(h.received, make([]byte, len(layer)))
	}
	return h
}

func (p *pair) export() *handOff { return p.newHandOff().export() }

func (h *handOff) export() *handOff {
	var err error
	h.exported, err = h.pair.from.Export(h.id, h.prompt)
	h.pair.must(err)
	return h
}

func (h *handOff) claim() *handOff {
	var err error
	h.imported, err = h.pair.to.Import(h.id, h.prompt, h.pair.address())
	h.pair.must(err)
	return h
}

func (h *handOff) offer() *handOff {
	h.exported.Offer(h)
	return h
}

func (h *handOff) want(first int) *handOff {
	select {
	case <-h.imported.Offered():
	case <-h.imported.Done():
		h.pair.Fatalf("the import ended before its offer: %v", h.imported.Report().Cause)
	case <-time.After(patience):
		h.pair.Fatal("no offer came")
	}
	h.first = first
	h.imported.Want(first, h)
	return h
}

func (h *handOff) compute() *handOff { return h.computeUpTo(format.Layers, h.prompt.Tokens) }

func (h *handOff) computeUpTo(layers, tokens int) *handOff {
	for layer := range layers {
		h.mu.Lock()
		if tokens == h.prompt.Tokens {
			_, h.readable[layer] = h.span(layer, 0)
		} else if h.pair.groupOf(layer).Blocks == 0 {
			h.readable[layer] = tokens / format.BlockSize
		}
		h.mu.Unlock()
		h.exported.Computed(layer, tokens)
	}
	return h
}

func (h *handOff) ReadBlocks(layer, first, count int, dst []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checkOpen(h.exported, "read")
	if first+count > h.readable[layer] {
		h.pair.Errorf("blocks %d to %d of layer %d were read before they were computed", first, first+count-1, layer)
	}
	if from, _ := h.span(layer, 0); first < from {
		h.pair.Errorf("block %d of layer %d was read, which is before the window", first, layer)
	}
	copy(dst, h.sent[layer][first*format.BlockBytes:])
	return nil
}

func (h *handOff) WriteBlocks(layer, first, _ int, src []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checkOpen(h.imported, "written")
	copy(h.received[layer][first*format.BlockBytes:], src)
	return nil
}

// span returns the blocks of a layer that a want from first asks for.
func (h *handOff) span(layer, first int) (from, end int) {
	return format.Span(h.pair.groupOf(layer), first, h.prompt.Tokens)
}

func (h *handOff) checkOpen(transfer kvconnector.Transfer, access string) {
	select {
	case <-transfer.Done():
		h.pair.Errorf("blocks were %s after Done was closed", access)
	default:
	}
}

// expectDelivered waits for both ends, and checks that the wanted blocks arrived and no others.
func (h *handOff) expectDelivered() {
	sent, received := h.pair.expect(h.exported, kvconnector.OK), h.pair.expect(h.imported, kvconnector.OK)
	var want int64
	h.mu.Lock()
	defer h.mu.Unlock()
	for layer, blocks := range h.sent {
		first, _ := h.span(layer, h.first)
		skipped := first * format.BlockBytes
		want += int64(len(blocks) - skipped)
		if !bytes.Equal(h.received[layer], append(make([]byte, skipped), blocks[skipped:]...)) {
			h.pair.Fatalf("layer %d differs from blocks %d onwards of the source", layer, first)
		}
	}
	if sent.Bytes != want || received.Bytes != want {
		h.pair.Fatalf("the reports have %d bytes sent and %d received, want %d", sent.Bytes, received.Bytes, want)
	}
}

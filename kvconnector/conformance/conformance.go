// Package conformance checks a connector against the contract of [kvconnector].
// Call it from a test of your own, in any module:
//
//	func TestConformance(t *testing.T) { conformance.Test(t, myconnector.Open) }
//
// [TestGroups] does the same for a model with sliding windows, and [TestState] for one with recurrent layers.
//
// Both ends run in the test's process, on loopback, with KV in host memory. This
// folder's tests also run Baton's own connectors with GPU memory, between every
// pair of tensor-parallel sizes, and with each end in a process of its own, which
// they freeze and kill.
package conformance

import (
	"errors"
	"testing"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

// Open starts one end of the connector under test.
type Open func(kvconnector.Config) (kvconnector.Connector, error)

// Test runs one subtest for each rule of the contract, each with a new pair of ends.
func Test(t *testing.T, open Open) { test(t, open, []kvconnector.Group{{Layers: format.Layers}}) }

// TestGroups is Test with a format whose [kvconnector.Format.Groups] is not empty. A
// connector must pass it too if it is to serve models with sliding windows.
func TestGroups(t *testing.T, open Open) {
	test(t, open, []kvconnector.Group{{Layers: 2, Window: 2*format.BlockSize + 3}, {Layers: format.Layers - 2}})
}

// TestState is Test with a group that has [kvconnector.Group.Blocks]. A connector
// must pass it too if it is to serve models with recurrent layers.
func TestState(t *testing.T, open Open) {
	test(t, open, []kvconnector.Group{{Layers: 1}, {Layers: format.Layers - 1, Blocks: promptBlocks + 2}})
}

func test(t *testing.T, open Open, groups []kvconnector.Group) {
	for name, rule := range rules {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := &pair{T: t, open: open, groups: groups}
			p.from, p.to = p.start(nil), p.start(nil)
			rule(p)
		})
	}
}

var errGaveUp = errors.New("the test gave up")

var rules = map[string]func(*pair){
	"only the wanted blocks travel": func(p *pair) {
		for _, first := range []int{0, 2, promptBlocks} {
			p.export().offer().claim().want(first).compute().expectDelivered()
		}
	},
	"many transfers may be open at once": func(p *pair) {
		var open []*handOff
		for range 32 {
			open = append(open, p.export().offer().claim().want(0))
		}
		for i := range open {
			open[len(open)-1-i].compute().expectDelivered()
		}
	},
	"the importer may come first, and waits for the offer": func(p *pair) {
		h := p.newHandOff().claim().export()
		p.sync()
		select {
		case <-h.imported.Offered():
			p.Fatal("Offered was closed before the exporter called Offer")
		default:
		}
		h.offer().compute().want(0).expectDelivered()
	},
	"a layer is read only once it is computed": func(p *pair) {
		h := p.export().offer().claim().want(0)
		h.computeUpTo(1, 2*format.BlockSize+5)
		p.sync() // the source reports a read beyond that
		h.computeUpTo(format.Layers, h.prompt.Tokens-1)
		p.sync()
		h.compute().expectDelivered()
	},
	"an id is good for one hand-off": func(p *pair) {
		h := p.export().offer().claim().want(0)
		_, exportErr := p.from.Export(h.id, h.prompt)
		_, importErr := p.to.Import(h.id, h.prompt, p.address())
		h.compute().expectDelivered()
		_, laterErr := p.from.Export(h.id, h.prompt)
		for _, err := range []error{exportErr, importErr, laterErr} {
			if !errors.Is(err, kvconnector.ErrDuplicate) {
				p.Errorf("using the id again gave %v, want ErrDuplicate", err)
			}
		}
		p.expect(h.claim().imported, kvconnector.Rejected)
	},
	"a claim for another prompt is rejected, and spoils nothing": func(p *pair) {
		h := p.export().offer().compute()
		h.prompt.Digest[0]++
		p.expectNoOffer(h.claim().imported, kvconnector.Rejected)
		h.prompt.Digest[0]--
		h.claim().want(0).expectDelivered()
	},
	"a peer with another format is rejected": func(p *pair) {
		p.to = p.start(func(cfg *kvconnector.Config) { cfg.Format.Quantization = "int8" })
		p.expectNoOffer(p.export().offer().compute().claim().imported, kvconnector.Rejected)
	},
	"only a peer with the same cluster key gets KV": func(p *pair) {
		withKey := func(cfg *kvconnector.Config) { cfg.ClusterKey = "the key that both ends of a pair have" }
		p.from, p.to = p.start(withKey), p.start(withKey)
		p.sync()
		for _, key := range []string{"", "the key that only a stranger has got"} {
			p.to = p.start(func(cfg *kvconnector.Config) {
				cfg.ClusterKey, cfg.Lease, cfg.PeerTimeout = key, time.Second, time.Second
			})
			p.expectNoOffer(p.export().offer().compute().claim().imported, kvconnector.Rejected, kvconnector.Expired, kvconnector.Aborted)
		}
	},
	"an abort ends both ends, even before the other has begun": func(p *pair) {
		early, late, running := p.newHandOff().claim(), p.export(), p.export().offer().claim().want(0)
		early.imported.Abort(errGaveUp)
		late.exported.Abort(errGaveUp)
		running.imported.Abort(errGaveUp)
		p.sync()
		for _, h := range []*handOff{early.export(), late.claim(), running.compute()} {
			p.expect(h.exported, kvconnector.Aborted)
			p.expect(h.imported, kvconnector.Aborted)
		}
		p.sync() // the sink reports a write after Done
	},
	"eviction spares what is wanted": func(p *pair) {
		wanted := p.export().offer().claim().want(0)
		p.sync()
		unwanted := p.export().offer()
		p.from.EvictUnwanted()
		p.expect(unwanted.exported, kvconnector.Aborted)
		wanted.compute().expectDelivered()
	},
	"a transfer without a peer expires": func(p *pair) {
		shortLease := func(cfg *kvconnector.Config) { cfg.Lease = time.Second }
		p.from, p.to = p.start(shortLease), p.start(shortLease)
		unclaimed, unknown := p.export().offer().compute(), p.newHandOff().claim()
		p.expect(unclaimed.exported, kvconnector.Expired)
		p.expect(unknown.imported, kvconnector.Expired)
	},
	"closing aborts every transfer": func(p *pair) {
		h := p.export().offer()
		p.must(p.from.Close())
		p.expect(h.exported, kvconnector.Aborted)
		if _, err := p.from.Export(kvconnector.NewTransferID(), h.prompt); !errors.Is(err, kvconnector.ErrClosed) {
			p.Errorf("Export after Close gave %v, want ErrClosed", err)
		}
	},
}

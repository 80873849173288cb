package conformance_test

import (
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/conformance"
)

func forEachVariant(t *testing.T, test func(*testing.T, variant)) {
	t.Parallel()
	for name, v := range variants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"auto", kvconnector.ZMQ, kvconnector.SHM} {
		if name != kvconnector.SHM || runtime.GOOS == "linux" {
			t.Run(name, func(t *testing.T) { conformance.Test(t, openers[name]) })
		}
	}
	t.Run("groups", func(t *testing.T) { conformance.TestGroups(t, openers["auto"]) })
	t.Run("state", func(t *testing.T) { conformance.TestState(t, openers["auto"]) })
}

// Two of the four groups have a window, and the layers of the last share pages.
func TestEachGroupMovesItsOwnBlocksFromItsWindowOn(t *testing.T) {
	t.Parallel()
	grouped := shape
	grouped.Layers = slices.Concat(
		slices.Repeat([]device.KVLayer{{Heads: 2, HeadSize: 64, Window: 20}}, 4), device.FullLayers(2, 2, 64), device.FullLayers(4, 1, 64))
	for _, name := range everyCarrier {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := variants[name].pair(t, func(from, to *Settings) { from.Shape, to.Shape = grouped, grouped })
			for _, first := range []int{0, 2, 5} {
				c := p.call(5*shape.BlockSize + 9)
				c.First = first
				p.transfer(c)
			}
		})
	}
}

// These cases run on each kind of memory. They share one link,
// so each also shows that those before left it sound.
func TestContract(t *testing.T) {
	forEachVariant(t, func(t *testing.T, v variant) {
		shared := v.pair(t, nil)
		for name, test := range contract {
			t.Run(name, func(t *testing.T) { test(t, shared.in(t)) })
		}
		if ending := shared.transfer(shared.call(20)); ending.Connector != v.connector || !ending.SameNumerics {
			t.Errorf("the report is %+v", ending)
		}
		for _, end := range []*remote{shared.from, shared.to} {
			status := ask[kvconnector.Status](end, "Status", Call{})
			if len(status.Links) != 1 || status.Declined+status.Links[0].Transfers > 0 || !strings.HasPrefix(status.Links[0].Transport, v.transport) {
				t.Errorf("the status is %+v", status)
			}
		}
	})
}

var contract = map[string]func(*testing.T, pair){
	"only the missing blocks travel, a partial one too": func(_ *testing.T, p pair) {
		for _, first := range []int{0, 2, 5} {
			c := p.call(4*shape.BlockSize + 1)
			c.First = first
			p.transfer(c)
		}
	},
	"layers arrive while later ones are computed": func(t *testing.T, p pair) {
		c := p.call(3 * shape.BlockSize)
		p.begin(c)
		part := c
		part.Layer, part.Tokens = 1, 2*shape.BlockSize+5
		p.from.do("Computed", part)
		p.transfer(p.call(1)) // a link keeps order, so all that was sent before is in
		theirs, ours := ask[[][]uint64](p.from, "Contents", c), ask[[][]uint64](p.to, "Contents", c)
		if !slices.Equal(theirs[0][:2], ours[0][:2]) || theirs[0][2] == ours[0][2] || theirs[1][0] == ours[1][0] {
			t.Fatal("what arrived is not just the two whole blocks of layer 0")
		}
		p.from.do("Computed", c)
		p.expectDelivered(c)
	},
	"more is in flight than window and buffer hold": func(_ *testing.T, p pair) {
		var calls []Call
		for i := range 24 {
			calls = append(calls, p.call(100+7*i))
			p.begin(calls[i])
		}
		p.to.signal(syscall.SIGSTOP)
		for _, c := range calls {
			p.from.do("Computed", c)
		}
		p.to.signal(syscall.SIGCONT)
		for _, c := range calls {
			p.expectDelivered(c)
		}
	},
	"nothing is written once an abort is done": func(t *testing.T, p pair) {
		c := p.call(600)
		p.begin(c)
		p.from.signal(syscall.SIGSTOP)
		p.to.do("Abort", c)
		p.to.expect(c, kvconnector.Aborted, "the test gave up")
		before := ask[[][]uint64](p.to, "Contents", c)
		p.from.signal(syscall.SIGCONT)
		p.from.do("Computed", c)
		p.from.expect(c, kvconnector.Aborted, "the test gave up")
		p.transfer(p.call(1))
		if !slices.EqualFunc(before, ask[[][]uint64](p.to, "Contents", c), slices.Equal) {
			t.Fatal("blocks changed after Done")
		}
	},
	"blocks that were reused are never accepted": func(t *testing.T, p pair) {
		c := p.call(600)
		p.begin(c)
		p.transfer(p.call(1))
		right := ask[[][]uint64](p.from, "Contents", c)
		p.to.signal(syscall.SIGSTOP)
		p.from.do("Computed Abort", c)
		p.from.expect(c, kvconnector.Aborted, "the test gave up")
		p.from.do("Fill", c.stale())
		p.to.signal(syscall.SIGCONT)
		accepted := ask[Ending](p.to, "Report", c).Outcome == kvconnector.OK
		if accepted && !slices.EqualFunc(right, ask[[][]uint64](p.to, "Contents", c), slices.Equal) {
			t.Fatal("another prompt's KV was accepted")
		}
	},
}

func TestGetOffersOnlyAFinishedPrompt(t *testing.T) {
	p := variants["zmq/cpu"].pair(t, func(from, _ *Settings) { from.SendType = kvconnector.Get })
	c, other := p.call(40), p.call(1)
	p.from.do("Export Fill Offer", c)
	p.to.do("Import", c)
	p.from.do("Export Fill Offer Computed", other)
	if p.to.do("Import Want", other); ask[bool](p.to, "Offered", c) {
		t.Fatal("offered before it was computed")
	}
	p.from.do("Computed", c)
	p.to.do("Want", c)
	p.expectDelivered(c)
}

func TestPutSendsEachStepBeforeTheNext(t *testing.T) {
	p := variants["zmq/cpu"].pair(t, func(from, _ *Settings) { from.SendType = kvconnector.Put })
	unclaimed, c := p.call(40), p.call(250*shape.BlockSize)
	if p.from.do("Export Offer Computed", unclaimed); ask[int64](p.from, "Flush", unclaimed) != 0 {
		t.Fatal("KV was sent to nobody")
	}
	p.begin(c)
	p.transfer(p.call(1))
	step := c
	step.Tokens = 200 * shape.BlockSize
	p.from.do("Computed", step)
	began := time.Now()
	moved := ask[int64](p.from, "Flush", step)
	// PUT holds up the engine for a second at most, which a busy host can use up.
	if moved != 200*p.from.layout.BlockBytes() && time.Since(began) < time.Second {
		t.Fatal("Flush returned before the step's KV had been sent")
	}
}

func TestLeases(t *testing.T) {
	t.Parallel()
	p := variants["zmq/cpu"].pair(t, func(from, _ *Settings) { from.Lease = 2 * time.Second })
	renewed, unclaimed, unknown := p.call(20), p.call(20), p.call(20)
	p.from.do("Export Fill Offer Computed", renewed)
	p.to.do("Import", renewed)
	p.from.do("Export Offer Computed", unclaimed)
	p.from.expect(unclaimed, kvconnector.Expired, "lease")
	p.to.do("Import", unclaimed)
	p.to.expect(unclaimed, kvconnector.Expired, "lease")
	p.to.do("Import", unknown)
	p.to.expect(unknown, kvconnector.Expired, "no request with this transfer_id")
	p.to.do("Want", renewed) // two leases later
	p.expectDelivered(renewed)
}

func TestKilledPeers(t *testing.T) {
	forEachVariant(t, func(t *testing.T, v variant) {
		from, to := v.restartable(t), v.settings(t, 1)
		// An exporter bears silence for its lease and its timeout together, so each end gives up after 4 s.
		from.Lease, from.PeerTimeout, to.PeerTimeout = 3*time.Second, time.Second, 4*time.Second
		p := pair{start(t, from), start(t, to)}
		wanted := func() Call {
			c := p.call(2000)
			p.begin(c)
			p.transfer(p.call(1))
			return c
		}

		c := wanted()
		p.killExporter()
		p.to.expect(c, kvconnector.Expired, "silent")
		p.from = start(t, from)
		c = wanted()
		p.to.signal(syscall.SIGSTOP)
		p.from.do("Computed", c) // its sends are left without their receives
		p.to.kill()
		if ending := ask[Ending](p.from, "Report", c); ending.Outcome == kvconnector.OK {
			t.Fatal("a transfer to a dead importer was ok")
		}
		p.to = start(t, to)
		p.transfer(p.call(2000))
		eventually(t, "the dead importer's link is gone", func() bool { return len(ask[kvconnector.Status](p.from, "Status", Call{}).Links) == 1 })
	})
}

func TestAFrozenImporterHoldsUpNoOther(t *testing.T) {
	forEachVariant(t, func(t *testing.T, v variant) {
		frozen := v.pair(t, func(from, _ *Settings) { from.Lease, from.PeerTimeout = 3*time.Second, 2*time.Second })
		other := v.settings(t, 1)
		other.PeerTimeout = 8 * time.Second // so that it renews its link often enough for this exporter
		healthy := pair{frozen.from, start(t, other)}
		healthy.transfer(healthy.call(1))
		stuck := frozen.call(4000)
		frozen.begin(stuck)
		frozen.transfer(frozen.call(1))
		frozen.to.signal(syscall.SIGSTOP)
		defer frozen.to.kill()
		frozen.from.do("Computed", stuck)
		healthy.transfer(healthy.call(2000))
		if ask[Ending](frozen.from, "Report", stuck).Outcome == kvconnector.OK {
			t.Fatal("a transfer to a frozen importer was ok")
		}
		eventually(t, "the frozen importer's link is gone", func() bool {
			return len(ask[kvconnector.Status](frozen.from, "Status", Call{}).Links) == 1
		})
		healthy.transfer(healthy.call(2000))
	})
}

func TestARestartedExporterIsANewPeerAtOnce(t *testing.T) {
	for _, name := range []string{"shm/cpu", "zmq/cpu+key"} {
		t.Run(name, variants[name].restartExporter)
	}
}

func (v variant) restartExporter(t *testing.T) {
	from := v.restartable(t)
	p := pair{start(t, from), start(t, v.settings(t, 1))}
	offered := p.call(20)
	p.begin(offered)
	p.killExporter()
	p.from = start(t, from)
	p.transfer(p.call(20))
	p.to.expect(offered, kvconnector.Aborted, "restarted")
}

func TestHelloNamesWhatDiffers(t *testing.T) {
	p := variants["zmq/cpu"].pair(t, func(_, to *Settings) { to.Quantization = "int8" })
	c := p.call(20)
	p.from.do("Export Offer Computed", c)
	p.to.do("Import", c)
	p.to.expect(c, kvconnector.Rejected, "quantization differs")
	p.from.expect(c, kvconnector.Rejected, "quantization differs")
}

func TestAStrangerFetchesNothingAndHarmsNothing(t *testing.T) {
	t.Parallel()
	v := variants["shm/cpu+key"]
	p := v.pair(t, nil)
	c := p.call(20)
	p.from.do("Export Fill Offer Computed", c)
	for _, key := range []string{"", clusterKey + " not"} {
		v.key = key
		stranger := start(t, v.settings(t, 1))
		stranger.do("Import", c)
		if ending := ask[Ending](stranger, "Report", c); ask[bool](stranger, "Offered", c) || !strings.Contains(ending.Why, "same cluster key") {
			t.Errorf("with the key %q: %+v", key, ending)
		}
	}
	p.to.do("Import Want", c)
	p.expectDelivered(c)
}

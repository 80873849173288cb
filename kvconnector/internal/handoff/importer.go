package handoff

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

// importer is the receiving side's state machine. It does no I/O of its own and
// reads no clock.
type importer struct {
	*settings
	byAddress map[string]*uplink
	byLink    map[Link]*uplink
	imports   map[string]*claim
}

// uplink is a link to an exporter.
type uplink struct {
	pairing
	line
	address  string
	gotHello bool
	exporter Peer
	claims   map[string]*claim
	// heard is when the exporter last spoke, or was dialled.
	heard   time.Time
	renewed time.Time

	path       Receiver
	passedOver string
	arrivals   []arrival
	// unconsumed is the part of the window that is in use, and uncredited the
	// part of that which has been stored.
	unconsumed, uncredited int
}

func (up *uplink) ids() []string { return slices.Sorted(maps.Keys(up.claims)) }

// claim is one import.
type claim struct {
	transfer
	from      *uplink
	sink      kvconnector.Sink
	isOffered bool
	offered   chan struct{}
	redialled bool
}

func newImporter(s *settings) *importer {
	return &importer{settings: s, byAddress: map[string]*uplink{}, byLink: map[Link]*uplink{}, imports: map[string]*claim{}}
}

func (r *importer) open(id string, prompt kvconnector.Prompt, address string, now time.Time) (*claim, error) {
	if r.imports[id] != nil {
		return nil, kvconnector.ErrDuplicate
	}
	c := &claim{transfer: newTransfer(id, prompt), offered: make(chan struct{})}
	r.imports[id] = c
	r.sendClaim(c, address, now)
	return c, nil
}

// sendClaim does not wait for the exporter's hello: a link keeps order, so the
// exporter has ours by the time that it sees the claim.
func (r *importer) sendClaim(c *claim, address string, now time.Time) {
	up := r.byAddress[address]
	if up == nil {
		link, err := r.network.Dial(address)
		if err != nil {
			r.end(c, aborted(fmt.Errorf("cannot dial prefill at %s: %w", address, err)), now)
			return
		}
		up = &uplink{line: line{link: link}, address: address, claims: map[string]*claim{}, heard: now, renewed: now}
		r.byAddress[address], r.byLink[link] = up, up
		r.send(&up.line, message{Kind: kindHello, Hello: r.own}, nil)
	}
	c.from, up.claims[c.id] = up, c
	r.send(&up.line, about(kindClaim, c.id, c.prompt), nil)
}

func (r *importer) want(c *claim, first int, sink kvconnector.Sink, now time.Time) {
	if c.ended() {
		return
	}
	if !c.isOffered || c.wanted() || first < 0 || first > r.format.Blocks(c.prompt.Tokens) {
		r.fail(c, aborted(errors.New("decode must want once, after the offer, from a block of the prompt")), now)
		return
	}
	c.sink = sink
	c.begin(r.spans(c.prompt, first), now)
	want := about(kindWant, c.id, c.prompt)
	want.First = first
	r.send(&c.from.line, want, nil)
}

// fail ends c and tells its exporter.
func (r *importer) fail(c *claim, end ending, now time.Time) {
	if !c.ended() {
		r.send(&c.from.line, end.notice(c.id), nil)
		r.end(c, end, now)
	}
}

func (r *importer) end(c *claim, end ending, now time.Time) {
	delete(r.imports, c.id)
	var with pairing
	if c.from != nil {
		delete(c.from.claims, c.id)
		with = c.from.pairing
	}
	c.finish(end, with, now)
}

// tick renews idle links too, so that what a path holds of a dead peer, such as
// a mapping of its GPU memory, is let go.
func (r *importer) tick(now time.Time) {
	for _, up := range r.byLink {
		switch {
		case now.Sub(up.heard) > r.peerTimeout:
			r.failLink(up, expired("prefill at %s has been silent for %v", up.address, r.peerTimeout), now)
		case len(up.claims) > 0:
			up.renewed = now
			for ids := range slices.Chunk(up.ids(), idsPerRenewal) {
				r.send(&up.line, message{Kind: kindRenew, IDs: ids}, nil)
			}
		case now.Sub(up.renewed) > r.peerTimeout/4:
			up.renewed = now
			r.send(&up.line, message{Kind: kindRenew}, nil)
		}
	}
}

// postpone moves every deadline on a peer later.
func (r *importer) postpone(pause time.Duration) {
	for _, up := range r.byLink {
		up.heard = up.heard.Add(pause)
	}
}

func (r *importer) hangUp(up *uplink) {
	r.send(&up.line, message{Kind: kindReset}, nil)
	r.network.HangUp(up.link)
	up.closePath()
	delete(r.byAddress, up.address)
	delete(r.byLink, up.link)
}

func (r *importer) links() (links []kvconnector.Link) {
	for _, up := range r.byLink {
		if up.transport != "" {
			links = append(links, up.describe(len(up.claims)))
		}
	}
	return links
}

func (r *importer) failLink(up *uplink, end ending, now time.Time) {
	for _, id := range up.ids() {
		r.fail(up.claims[id], end, now)
	}
	r.hangUp(up)
}

// redial replaces a link that the exporter does not know. An idle link to a
// peer that has restarted is found out by its next claim, so a claim that has
// had no answer yet gets one more try.
func (r *importer) redial(up *uplink, now time.Time) {
	for _, c := range up.claims {
		if c.isOffered || c.redialled {
			r.end(c, aborted(fmt.Errorf("prefill at %s restarted, or the link to it broke", up.address)), now)
		}
	}
	r.hangUp(up)
	for _, id := range up.ids() {
		up.claims[id].redialled = true
		r.sendClaim(up.claims[id], up.address, now)
	}
}

func (r *importer) shutDown(now time.Time) {
	for _, up := range r.byLink {
		r.failLink(up, aborted(errors.New("the decode worker is shutting down")), now)
	}
}

package handoff

import (
	"errors"
	"slices"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

// maxEarlyClaims bounds the claims that wait for an export to be opened.
const maxEarlyClaims = 1 << 16

// exporter is the sending side's state machine. It does no I/O of its own and
// reads no clock.
type exporter struct {
	*settings
	peers   map[Link]*peer
	exports map[string]*export
	// offered lists, oldest first, the exports that hold blocks.
	offered  []*export
	early    map[string]earlyClaim
	ended    tombstones
	backoffs backoffs
}

// peer is an importer that has said hello.
type peer struct {
	pairing
	pathSearch
	line
	path  Sender
	heard time.Time
	// unconsumed is the part of the window that is in use.
	unconsumed int
}

// earlyClaim is a claim that came before its export.
type earlyClaim struct {
	from    *peer
	claim   message
	expires time.Time
}

type export struct {
	transfer
	source   kvconnector.Source
	claimant *peer
	// ready is, for each layer, how many blocks are final.
	ready []int
	// expires is zero while the export is neither claimed nor fully computed.
	expires   time.Time
	announced bool
	committed bool
	// flushed, if set, is closed once nothing that is ready remains unsent.
	flushed chan struct{}
}

func newExporter(s *settings) *exporter {
	return &exporter{settings: s, peers: map[Link]*peer{}, exports: map[string]*export{}, early: map[string]earlyClaim{}, backoffs: backoffs{}}
}

func (x *exporter) open(id string, prompt kvconnector.Prompt, now time.Time) (*export, error) {
	stone := x.ended.byID[id]
	if x.exports[id] != nil || (stone != nil && stone.exported) {
		return nil, kvconnector.ErrDuplicate
	}
	e := &export{transfer: newTransfer(id, prompt), ready: make([]int, x.format.Layers)}
	if stone != nil {
		stone.exported = true
		e.finish(stone.ending, pairing{}, now)
		return e, nil
	}
	x.exports[id] = e
	if early, ok := x.early[id]; ok {
		delete(x.early, id)
		x.onClaim(early.from, early.claim, now)
	}
	return e, nil
}

func (x *exporter) offer(e *export, source kvconnector.Source) {
	if e.ended() || e.source != nil {
		return
	}
	e.source = source
	x.offered = append(x.offered, e)
	x.announce(e)
}

func (x *exporter) computed(e *export, layer, tokens int, now time.Time) {
	if e.ended() {
		return
	}
	e.ready[layer] = max(e.ready[layer], x.finalBlocks(layer, e.prompt, tokens))
	if e.expires.IsZero() && x.allComputed(e) {
		e.expires = now.Add(x.lease)
	}
	x.announce(e)
}

func (x *exporter) allComputed(e *export) bool {
	for layer, ready := range e.ready {
		if ready < x.finalBlocks(layer, e.prompt, e.prompt.Tokens) {
			return false
		}
	}
	return true
}

// announce sends the offer as soon as there is one and somebody to hear it.
func (x *exporter) announce(e *export) {
	if e.announced || e.source == nil || e.claimant == nil || (x.sendType == kvconnector.Get && !x.allComputed(e)) {
		return
	}
	e.announced = true
	x.send(&e.claimant.line, about(kindOffer, e.id, e.prompt), nil)
}

// fail ends e and tells its claimant.
func (x *exporter) fail(e *export, end ending, now time.Time) {
	if !e.ended() && e.claimant != nil {
		x.send(&e.claimant.line, end.notice(e.id), nil)
	}
	x.end(e, end, now)
}

func (x *exporter) end(e *export, end ending, now time.Time) {
	if e.ended() {
		return
	}
	delete(x.exports, e.id)
	x.offered = slices.DeleteFunc(x.offered, func(other *export) bool { return other == e })
	x.ended.add(e.id, end, true, now)
	var with pairing
	if e.claimant != nil {
		with = e.claimant.pairing
	}
	e.finish(end, with, now)
}

func (x *exporter) evictUnwanted(now time.Time) {
	if i := slices.IndexFunc(x.offered, func(e *export) bool { return !e.wanted() }); i >= 0 {
		x.fail(x.offered[i], aborted(errors.New("prefill evicted the export to make room for an import")), now)
	}
}

func (x *exporter) tick(now time.Time) {
	for _, id := range idsOf(x.exports, func(e *export) bool { return !e.expires.IsZero() && now.After(e.expires) }) {
		x.fail(x.exports[id], expired("no decode worker renewed the export's lease of %v", x.lease), now)
	}
	for _, id := range idsOf(x.early, func(early earlyClaim) bool { return now.After(early.expires) }) {
		x.failEarly(id, expired("prefill had no request with this transfer_id within %v", x.lease), now)
	}
	for _, p := range x.peers {
		if now.Sub(p.heard) > x.lease+x.peerTimeout {
			x.drop(p, expired("the decode worker fell silent"), now)
		} else if p.exhausted && now.After(p.deadline) {
			x.drop(p, rejected("%w", p.refusal), now)
		}
	}
	x.ended.expire(now)
}

// postpone moves every deadline on a peer later.
func (x *exporter) postpone(pause time.Duration) {
	for _, e := range x.exports {
		if !e.expires.IsZero() {
			e.expires = e.expires.Add(pause)
		}
	}
	for id, early := range x.early {
		early.expires = early.expires.Add(pause)
		x.early[id] = early
	}
	for _, p := range x.peers {
		p.heard, p.deadline = p.heard.Add(pause), p.deadline.Add(pause)
	}
}

func (x *exporter) failEarly(id string, end ending, now time.Time) {
	x.send(&x.early[id].from.line, end.notice(id), nil)
	x.endEarly(id, end, now)
}

// endEarly ends a transfer whose export has not been opened, and may yet be.
func (x *exporter) endEarly(id string, end ending, now time.Time) {
	delete(x.early, id)
	x.ended.add(id, end, false, now)
}

func (x *exporter) failClaims(p *peer, end ending, now time.Time) {
	for _, id := range idsOf(x.exports, func(e *export) bool { return e.claimant == p }) {
		x.fail(x.exports[id], end, now)
	}
	for _, id := range idsOf(x.early, func(early earlyClaim) bool { return early.from == p }) {
		x.failEarly(id, end, now)
	}
}

// drop ends a link and all that was claimed over it.
func (x *exporter) drop(p *peer, end ending, now time.Time) {
	x.failClaims(p, end, now)
	x.send(&p.line, message{Kind: kindReset}, nil)
	x.network.HangUp(p.link)
	p.closePath()
	delete(x.peers, p.link)
}

func (x *exporter) shutDown(now time.Time) {
	end := aborted(errors.New("the prefill worker is shutting down"))
	for _, p := range x.peers {
		x.drop(p, end, now)
	}
	for _, e := range x.exports {
		x.end(e, end, now)
	}
}

func (x *exporter) links() (links []kvconnector.Link) {
	claimed := map[*peer]int{}
	for _, e := range x.exports {
		claimed[e.claimant]++
	}
	for _, p := range x.peers {
		if p.open() {
			links = append(links, p.describe(claimed[p]))
		}
	}
	return links
}

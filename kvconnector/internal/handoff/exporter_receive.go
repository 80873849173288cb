package handoff

import (
	"errors"
	"time"
)

// receive handles a frame from a link that an importer dialled.
func (x *exporter) receive(frame Frame, now time.Time) {
	m, err := decode(frame.Header)
	p := x.peers[frame.Link]
	if p != nil && err == nil {
		err = p.check(m)
	}
	switch {
	case frame.Fault != nil && p != nil:
		x.log.Warn("resetting a KV link", "peer", p.peerName, "cause", frame.Fault)
		x.drop(p, frame.faultEnding(p.peerName), now)
	case frame.Fault != nil:
	case err == nil && m.Kind == kindProbe:
		x.network.Send(frame.Link, message{Kind: kindProbe, Hello: x.own}.encode(), nil)
	case p != nil && err != nil:
		// Something was lost, and there is no telling what.
		x.log.Warn("resetting a KV link", "peer", p.peerName, "cause", err)
		x.drop(p, rejected("the link delivered %w", err), now)
	case p != nil:
		x.dispatch(p, m, now)
	case m.Kind == kindHello:
		x.onHello(frame.Link, m.Hello, now)
	case m.Kind != kindReset:
		x.network.Send(frame.Link, message{Kind: kindReset}.encode(), nil)
	}
}

func (x *exporter) dispatch(p *peer, m message, now time.Time) {
	p.heard = now
	switch m.Kind {
	case kindClaim:
		x.onClaim(p, m, now)
	case kindReady, kindDecline:
		x.onPathAnswer(p, m, now)
	case kindReset:
		x.drop(p, aborted(errors.New("the decode worker hung up")), now)
	case kindCredit:
		p.unconsumed -= min(max(m.Count, 0), p.unconsumed)
	case kindRenew:
		for _, id := range m.IDs {
			if e := x.claimedBy(p, id); e != nil {
				e.expires = now.Add(x.lease)
			}
		}
		x.send(&p.line, message{Kind: kindRenew}, nil)
	case kindWant, kindAck, kindAbort:
		if e := x.claimedBy(p, m.ID); e != nil {
			x.onClaimantMessage(e, m, now)
		} else if m.Kind == kindAbort && x.early[m.ID].from == p {
			x.endEarly(m.ID, endingFrom(m), now)
		}
	}
}

// claimedBy finds an export for the only peer that may act on it.
func (x *exporter) claimedBy(p *peer, id string) *export {
	if e := x.exports[id]; e != nil && e.claimant == p {
		return e
	}
	return nil
}

func (x *exporter) onHello(link Link, theirs *hello, now time.Time) {
	p := &peer{pairing: pair(x.own, theirs), line: line{link: link, received: 1}, heard: now}
	x.logMismatches(&p.pairing, theirs, clip(theirs.Name))
	x.peers[link] = p
	x.send(&p.line, message{Kind: kindHello, Hello: x.own}, nil)
	if p.refusal == nil {
		x.startSearch(p, theirs, now)
	}
}

// onClaim grants a claim, keeps it for later, or refuses it. A claim that is
// not the rightful one leaves the export as it was.
func (x *exporter) onClaim(p *peer, m message, now time.Time) {
	refuse := func(end ending) { x.send(&p.line, end.notice(m.ID), nil) }
	e, stone := x.exports[m.ID], x.ended.byID[m.ID]
	_, claimedEarly := x.early[m.ID]
	switch {
	case stone != nil && stone.cause != nil:
		refuse(stone.ending)
	case stone != nil, claimedEarly, e != nil && e.claimant != nil:
		refuse(rejected("this transfer_id has already been claimed"))
	case p.refusal != nil && e != nil:
		e.claimant = p
		x.fail(e, rejected("%w", p.refusal), now)
	case p.refusal != nil:
		refuse(rejected("%w", p.refusal))
		x.endEarly(m.ID, rejected("%w", p.refusal), now)
	case e == nil && len(x.early) >= maxEarlyClaims:
		refuse(rejected("prefill already has %d claims waiting for their requests", maxEarlyClaims))
	case e == nil:
		x.early[m.ID] = earlyClaim{from: p, claim: m, expires: now.Add(x.lease)}
	case !m.names(e.prompt):
		refuse(rejected("prompt digest differs: this transfer_id holds the KV of another prompt"))
	default:
		e.claimant, e.expires = p, now.Add(x.lease)
		x.announce(e)
	}
}

func (x *exporter) onClaimantMessage(e *export, m message, now time.Time) {
	switch {
	case m.Kind == kindAbort:
		x.end(e, endingFrom(m), now)
	case m.Kind == kindAck && e.committed:
		x.end(e, delivered, now)
	case m.Kind == kindWant && e.announced && !e.wanted() &&
		m.names(e.prompt) && m.First >= 0 && m.First <= x.format.Blocks(e.prompt.Tokens):
		e.begin(x.spans(e.prompt, m.First), now)
	default:
		x.fail(e, rejected("decode sent a %s that does not fit the transfer", m.Kind), now)
	}
}

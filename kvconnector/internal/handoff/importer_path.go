package handoff

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

// arrival is a data or commit message that waits for the chunks before it.
type arrival struct {
	message
	// payload is the network's, until it is kept.
	payload []byte
	kept    bool
	// claim is nil if the transfer had ended when the message came.
	claim *claim
}

// onSetup opens this end of the carrier that the exporter is trying.
func (r *importer) onSetup(up *uplink, m message, setup []byte) {
	if up.path != nil {
		r.gaveUp(&up.pairing, clip(m.Cause))
	}
	up.closePath()
	up.carrier, up.passedOver = m.Carrier, clip(m.Cause)
	i := slices.IndexFunc(r.carriers, func(c Carrier) bool { return c.Name() == m.Carrier })
	if i < 0 || !up.gotHello || up.refusal != nil {
		r.decline(up, errors.New("decode did not offer it"))
		return
	}
	path, err := r.carriers[i].OpenReceiver(up.exporter, bytes.Clone(setup))
	if err != nil {
		r.decline(up, err)
		return
	}
	up.path = path
}

func (r *importer) decline(up *uplink, cause error) {
	r.gaveUp(&up.pairing, cause.Error())
	r.send(&up.line, message{Kind: kindDecline, Carrier: up.carrier, Cause: clip(cause.Error())}, nil)
	up.closePath()
}

func (up *uplink) closePath() {
	if up.path != nil {
		up.path.Close()
	}
	up.path, up.carrier, up.transport, up.arrivals = nil, "", "", nil
}

// pump stores the chunks that have arrived.
func (r *importer) pump(now time.Time) activity {
	state := resting
	for _, up := range r.byLink {
		if up.path == nil {
			continue
		}
		pathState, err := up.path.Poll()
		switch {
		case err != nil && up.transport == "":
			r.decline(up, err)
			continue
		case err == nil && up.transport == "" && pathState != Opening:
			r.opened(&up.pairing, up.path, up.passedOver)
			r.send(&up.line, message{Kind: kindReady, Carrier: up.carrier, Bytes: up.path.MaxChunkBytes()}, nil)
		case err == nil:
			err = r.drain(up, now)
		}
		if err != nil {
			r.failLink(up, aborted(fmt.Errorf("decode could not receive by %s: %w", up.carrier, err)), now)
			continue
		}
		state = max(state, pathState.activity())
		if len(up.arrivals) > 0 {
			state = polling
		}
	}
	return state
}

// enqueue lines up a data or commit message. The chunks of a transfer that has
// ended must still be taken off the path.
func (r *importer) enqueue(up *uplink, m message, payload []byte) error {
	if up.transport == "" {
		return fmt.Errorf("a %s before the connector was ready", m.Kind)
	}
	if m.Kind == kindData {
		limit := up.path.MaxChunkBytes() / r.format.BlockBytes
		if !r.inOneGroup(m.chunk()) || m.Count < 1 || m.Count > limit/m.Layers || up.unconsumed == Window {
			return errors.New("a chunk beyond what was agreed")
		}
		up.unconsumed++
		up.path.Expect(m.chunk())
	}
	up.arrivals = append(up.arrivals, arrival{message: m, payload: payload, claim: up.claims[m.ID]})
	return nil
}

func (r *importer) drain(up *uplink, now time.Time) error {
	for len(up.arrivals) > 0 {
		next := up.arrivals[0]
		if next.Kind == kindCommit {
			r.verify(next, now)
		} else if err := r.store(up, next, now); errors.Is(err, ErrNotYet) {
			up.keepArrivals()
			return nil
		} else if err != nil {
			return err
		}
		up.arrivals[0], up.arrivals = arrival{}, up.arrivals[1:]
	}
	return nil
}

// keepArrivals copies the payloads that must outlast the next Receive.
func (up *uplink) keepArrivals() {
	for i := range up.arrivals {
		if a := &up.arrivals[i]; !a.kept {
			a.payload, a.kept = bytes.Clone(a.payload), true
		}
	}
}

func (a arrival) live() bool { return a.claim != nil && !a.claim.ended() }

func (r *importer) store(up *uplink, data arrival, now time.Time) error {
	chunk := data.chunk()
	if data.live() && !data.claim.isNextChunk(chunk) {
		r.fail(data.claim, rejected("prefill sent blocks that do not fit the transfer"), now)
	}
	var sink kvconnector.Sink
	if data.live() {
		sink = data.claim.sink
	}
	sum, err := up.path.Store(sink, chunk, data.payload)
	if err != nil {
		return err
	}
	if data.live() {
		data.claim.advance(chunk, sum, r.format.BlockBytes)
	}
	up.uncredited++
	if up.uncredited == Window/4 {
		r.send(&up.line, message{Kind: kindCredit, Count: up.uncredited}, nil)
		up.unconsumed, up.uncredited = up.unconsumed-up.uncredited, 0
	}
	return nil
}

// isNextChunk keeps every write inside the wanted blocks, with no gap or overlap.
func (c *claim) isNextChunk(chunk Chunk) bool {
	return c.wanted() && !slices.ContainsFunc(c.unsent[chunk.Layer:chunk.Layer+chunk.Layers], func(s span) bool {
		return chunk.First != s.next || chunk.Count > s.end-s.next
	})
}

func (r *importer) verify(commit arrival, now time.Time) {
	switch c := commit.claim; {
	case !commit.live():
	case !commit.names(c.prompt) || !c.complete():
		r.fail(c, rejected("prefill committed another prompt, or not all of this one"), now)
	case commit.Checksum != c.checksum:
		r.fail(c, rejected("checksum differs: the KV was damaged on its way"), now)
	default:
		r.send(&c.from.line, message{Kind: kindAck, ID: c.id}, nil)
		r.end(c, delivered, now)
	}
}

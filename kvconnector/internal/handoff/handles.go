package handoff

import (
	"errors"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

// flushTimeout bounds how long PUT lets one slow importer hold up the engine.
const flushTimeout = time.Second

// Export implements kvconnector.Exporter.
func (n *Node) Export(id kvconnector.TransferID, prompt kvconnector.Prompt) (kvconnector.Export, error) {
	e, err := openOn(n, id, prompt, func(now time.Time) (*export, error) {
		return n.exporter.open(id.String(), prompt, now)
	})
	if err != nil {
		return nil, err
	}
	return &exportHandle{export: e, node: n}, nil
}

// EvictUnwanted implements kvconnector.Exporter.
func (n *Node) EvictUnwanted() { n.post(n.exporter.evictUnwanted) }

// Import implements kvconnector.Importer.
func (n *Node) Import(id kvconnector.TransferID, prompt kvconnector.Prompt, address string) (kvconnector.Import, error) {
	c, err := openOn(n, id, prompt, func(now time.Time) (*claim, error) {
		return n.importer.open(id.String(), prompt, address, now)
	})
	if err != nil {
		return nil, err
	}
	return &importHandle{claim: c, node: n}, nil
}

// openOn runs open on the node's goroutine and waits for it.
func openOn[T any](n *Node, id kvconnector.TransferID, prompt kvconnector.Prompt, open func(time.Time) (*T, error)) (opened *T, err error) {
	if id.IsZero() || prompt.Tokens < 1 {
		return nil, errors.New("a transfer needs an id and at least one token")
	}
	if !n.call(func(now time.Time) { opened, err = open(now) }) {
		return nil, kvconnector.ErrClosed
	}
	return opened, err
}

type exportHandle struct {
	*export
	node *Node
	// gaveUp is set, by the node's goroutine, once a flush has run out of patience.
	gaveUp bool
}

func (h *exportHandle) Offer(source kvconnector.Source) {
	h.node.post(func(time.Time) { h.node.exporter.offer(h.export, source) })
}

func (h *exportHandle) Computed(layer, tokens int) {
	h.node.post(func(now time.Time) { h.node.exporter.computed(h.export, layer, tokens, now) })
}

func (h *exportHandle) Abort(cause error) {
	h.node.post(func(now time.Time) { h.node.exporter.fail(h.export, aborted(cause), now) })
}

func (h *exportHandle) Flush() {
	if h.node.sendType != kvconnector.Put {
		return
	}
	flushed := make(chan struct{})
	h.node.post(func(time.Time) {
		if h.gaveUp {
			close(flushed)
			return
		}
		h.flushed = flushed
		h.settleFlush()
	})
	select {
	case <-flushed:
	case <-h.done:
	case <-time.After(flushTimeout):
		h.node.log.Warn("decode is slow to take KV; sending the rest as PUT_ASYNC does", "transfer_id", h.id)
		h.node.post(func(time.Time) { h.gaveUp = true })
	}
}

type importHandle struct {
	*claim
	node *Node
}

func (h *importHandle) Offered() <-chan struct{} { return h.offered }

func (h *importHandle) Want(first int, sink kvconnector.Sink) {
	h.node.post(func(now time.Time) { h.node.importer.want(h.claim, first, sink, now) })
}

func (h *importHandle) Abort(cause error) {
	h.node.post(func(now time.Time) { h.node.importer.fail(h.claim, aborted(cause), now) })
}

package pool

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"

	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/kvconnector"
)

const (
	transferField = "kv_transfer_params"
	// oneToken has min_tokens because Mooncake keeps no blocks of a request that ends at a stop token.
	oneToken = `"min_tokens":1,"stream":false,"` + transferField + `":`

	nixlPrefillParams = `{"do_remote_decode":true,"do_remote_prefill":false,` +
		`"remote_engine_id":null,"remote_block_ids":null,"remote_host":null,"remote_port":null}`
)

var notForPrefill = []string{"min_tokens", "stream", "stream_options", transferField}

func prefillBody(x *relay, params string) []byte {
	edits := oneToken + params
	for i, limit := range x.dialect.limits {
		if i == 0 || x.body.get(limit) != nil {
			edits += `,"` + limit + `":1`
		}
	}
	return x.body.rewrite(slices.Concat(notForPrefill, x.dialect.limits), edits)
}

func decodeBody(x *relay, params []byte) []byte {
	return x.body.rewrite([]string{transferField}, `"`+transferField+`":`+string(params))
}

// serveWhole sends the request to one worker, with no hand-off.
func (p *Pool) serveWhole(ctx context.Context, x *relay, s *assignment) error {
	return p.decode(ctx, x, s, x.body.rewrite([]string{transferField}, ""), nil)
}

// handOffInTurn is NIXL's exchange.
func (p *Pool) handOffInTurn(ctx context.Context, x *relay, r placement) error {
	data, err := p.prefill(ctx, x, r.prefill, nixlPrefillParams, "")
	if err != nil {
		return err
	}
	var reply object
	if json.Unmarshal(data, &reply) != nil {
		return blame(r.prefill.worker, http.StatusBadGateway, errors.New("its reply is not a JSON object"))
	}
	params := reply.get(transferField)
	if params == nil {
		missing := blame(r.prefill.worker, http.StatusBadGateway, errors.New("its reply has no "+transferField+"; does it run NixlConnector?"))
		if p.cfg.NoFallback {
			return missing
		}
		p.fellBack(x, metrics.TransferFailed, missing.Error())
		return p.serveWhole(ctx, x, r.decode)
	}
	return p.decode(ctx, x, r.decode, decodeBody(x, params), nil)
}

type mooncakeParams struct {
	DoRemoteDecode  bool   `json:"do_remote_decode"`
	DoRemotePrefill bool   `json:"do_remote_prefill"`
	TransferID      string `json:"transfer_id"`
	BootstrapAddr   string `json:"remote_bootstrap_addr,omitempty"`
	EngineID        string `json:"remote_engine_id,omitempty"`
}

// handOffAtOnce is Mooncake's exchange. Decode would wait minutes for the KV of
// a prefill leg that has failed, so that failure ends it, until it has a token.
func (p *Pool) handOffAtOnce(ctx context.Context, x *relay, r placement) error {
	id := kvconnector.NewTransferID().String()
	x.Header().Set(transferIDHeader, id)
	ranks := slices.Collect(maps.Keys(r.prefill.info.engines))
	rank := ranks[rand.IntN(len(ranks))]
	toPrefill, _ := json.Marshal(mooncakeParams{DoRemoteDecode: true, TransferID: id})
	toDecode, _ := json.Marshal(mooncakeParams{
		DoRemotePrefill: true, TransferID: id, BootstrapAddr: r.prefill.bootstrap, EngineID: r.prefill.info.engines[rank],
	})

	prefillFailed, failPrefill := context.WithCancelCause(context.Background())
	defer failPrefill(nil)
	decodeCtx, endDecode := context.WithCancel(ctx)
	defer endDecode()
	stopWatching := context.AfterFunc(prefillFailed, endDecode)
	prefilled := make(chan struct{})
	prefillCtx, endPrefill := context.WithCancel(ctx)
	defer func() { endPrefill(); <-prefilled }()
	go func() {
		defer close(prefilled)
		if _, err := p.prefill(prefillCtx, x, r.prefill, string(toPrefill), rank); err != nil {
			failPrefill(err)
		}
	}()
	err := p.decode(decodeCtx, x, r.decode, decodeBody(x, toDecode), stopWatching)
	if cause := context.Cause(prefillFailed); cause != nil && !x.Replied() {
		return cause
	}
	return err
}

// prefill runs a prefill leg to its end, releases its assignment and returns its reply.
func (p *Pool) prefill(ctx context.Context, x *relay, s *assignment, params, rank string) ([]byte, error) {
	defer p.release(s)
	c, err := p.newCall(ctx, x, s, prefillBody(x, params))
	if err != nil {
		return nil, err
	}
	defer c.close()
	if rank != "" {
		c.request.Header.Set("X-Data-Parallel-Rank", rank)
	}
	if err := c.send(); err != nil {
		return nil, err
	}
	return c.readAll()
}

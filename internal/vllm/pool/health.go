package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"github.com/baton-serving/baton/internal/cluster/discovery"
)

const (
	modelsPath    = "/v1/models"
	maxCheckBytes = 4 << 20
)

var (
	errUnchecked = errors.New("it has not been checked yet")
	errNoAnswer  = errors.New("no answer")
)

// watch checks w until the pool stops.
func (p *Pool) watch(w *worker) {
	answered := time.Now()
	for {
		latest, err := p.check(w)
		if p.ctx.Err() != nil {
			return
		}
		// A worker that drains refuses connections, and still finishes its streams.
		if !errors.Is(err, errNoAnswer) || errors.Is(err, syscall.ECONNREFUSED) {
			answered = time.Now()
		}
		p.setHealth(w, latest, err)
		if time.Since(answered) > p.timeouts.frozen {
			p.endLegs(w)
		}
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(p.timeouts.interval):
		}
	}
}

// check asks for everything each time, since a worker may have restarted
// between two checks with other models or a new engine id.
func (p *Pool) check(w *worker) (*info, error) {
	ctx, cancel := context.WithTimeout(p.ctx, p.timeouts.check)
	defer cancel()
	var list struct{ Data []json.RawMessage }
	if err := p.get(ctx, w.url+"/health", "", nil); err != nil {
		return nil, err
	}
	if err := p.get(ctx, w.url+modelsPath, p.cfg.WorkerKey, &list); err != nil {
		return nil, err
	}
	latest := &info{cards: list.Data}
	for _, text := range list.Data {
		var card struct {
			ID      string `json:"id"`
			OwnedBy string `json:"owned_by"`
		}
		if json.Unmarshal(text, &card) != nil || card.ID == "" {
			return nil, errors.New(modelsPath + " lists a model with no id")
		}
		latest.models, latest.owner = append(latest.models, card.ID), card.OwnedBy
	}
	if len(latest.models) == 0 {
		return nil, errors.New(modelsPath + " lists no model")
	}
	var err error
	if w.bootstrap != "" {
		latest.engines, err = p.queryBootstrap(ctx, w)
	}
	return latest, err
}

func (p *Pool) queryBootstrap(ctx context.Context, w *worker) (map[string]string, error) {
	var ranks map[string]struct {
		EngineID string `json:"engine_id"`
	}
	if err := p.get(ctx, w.bootstrap+"/query", "", &ranks); err != nil {
		return nil, err
	}
	engines := map[string]string{}
	for rank, entry := range ranks {
		engines[rank] = entry.EngineID
	}
	if len(engines) == 0 {
		return nil, errors.New("its bootstrap server knows no engine yet")
	}
	return engines, nil
}

// get reads the JSON at url into target, unless that is nil.
func (p *Pool) get(ctx context.Context, url, key string, target any) error {
	req, err := newRequest(ctx, http.MethodGet, url, key, nil)
	if err != nil {
		return err
	}
	response, err := p.transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%s: %w: %w", url, errNoAnswer, err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxCheckBytes))
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		err = errKeyRefused
	case response.StatusCode != http.StatusOK:
		err = fmt.Errorf("status %d", response.StatusCode)
	case err == nil && target != nil:
		err = json.Unmarshal(data, target)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}
	return nil
}

// setHealth records that w is down for a cause, or else what it has said.
func (p *Pool) setHealth(w *worker, latest *info, down error) {
	p.mu.Lock()
	was := w.down
	w.down = down
	if down == nil {
		w.info = latest
	}
	p.catalog.Store(newCatalog(p.workers))
	ready := map[discovery.Role]int{}
	for _, each := range p.workers {
		if each.down == nil {
			ready[each.role]++
		}
	}
	for _, role := range []discovery.Role{discovery.Prefill, discovery.Decode, discovery.Both} {
		p.cfg.PoolMetrics.SetVLLMWorkers(string(role), ready[role])
	}
	p.mu.Unlock()
	switch {
	case down == nil && was != nil:
		p.cfg.Log.Info("vLLM worker is ready", "worker", w.url, "role", w.role, "models", latest.models)
	case down != nil && (was == nil || errors.Is(was, errUnchecked)):
		p.cfg.Log.Warn("vLLM worker is not ready", "worker", w.url, "role", w.role, "cause", down)
	}
}

func (p *Pool) endLegs(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.markFrozen()
	w.responsive, w.markFrozen = context.WithCancel(p.ctx)
}

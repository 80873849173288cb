package worker

import (
	"context"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/vllm/kvevents"
	"github.com/baton-serving/baton/internal/worker/holdings"
)

// openEvents binds the ports for KV events, if they are asked for, before the model loads.
func (w *worker) openEvents(ctx context.Context) (err error) {
	cfg := w.cfg.Events
	if !cfg.Enabled {
		return nil
	}
	if !w.cfg.Engine.PrefixCaching {
		w.cfg.Log.Warn("the prefix cache is off, so there will be no KV events")
	}
	cfg.Insecure = cfg.Insecure || (w.cfg.Network.Trust.Insecure && w.cfg.Network.Trust.Key.IsZero())
	if w.events, err = kvevents.Open(ctx, cfg, w.cfg.Network.Host, w.cfg.Log); err != nil {
		return err
	}
	metrics.WatchKVEvents(w.registry, w.events.Dropped)
	return nil
}

func (w *worker) closeEvents() {
	if w.events != nil {
		_ = w.events.Close() // the process is about to end
	}
}

// newBlockObserver returns what tells proxies and subscribers of the changes to the pool and tiers.
func (w *worker) newBlockObserver() blockname.Observer {
	var windows []int
	layout := w.loaded.kv.Layout()
	for _, group := range layout.Groups {
		windows = append(windows, group.Window)
	}
	w.holdings = holdings.New(windows, layout.State.Blocks)
	if w.events == nil {
		return w.holdings.Observe
	}
	model := kvevents.Model{Fingerprint: w.loaded.fingerprint, BlockSize: w.cfg.Engine.BlockSize, Windows: windows}
	return w.events.Observer(model).And(w.holdings.Observe)
}

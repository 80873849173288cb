package worker

import (
	"sync"

	"github.com/baton-serving/baton/decode"
	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/fetch"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/prefill"
)

// compose builds the engine and, unless the worker is undivided, both roles, since it may switch.
func (w *worker) compose() error {
	cfg, l := w.cfg, &w.loaded
	w.metrics = metrics.NewWorker(w.registry, metrics.WorkerInfo{
		ModelName: cfg.Model.ServedNames[0], MaxModelLen: l.limits.MaxModelLen, Blocks: l.blocks, Ranks: cfg.Model.Ranks,
		BlockSize: cfg.Engine.BlockSize, KVGroups: len(l.kv.Layout().Groups), StateBlocks: l.kv.Layout().State.Blocks,
		KVDType: l.kv.Layout().Stored().String(), PrefixCaching: cfg.Engine.PrefixCaching,
	})
	engineCfg := engine.Config{
		Runner: l.model, KV: l.kv, Fingerprint: l.fingerprint, Limits: l.limits,
		Vocabulary: sync.OnceValue(func() *grammar.Vocabulary { return l.text.Vocabulary(l.limits.VocabSize) }),
		Scheduler:  cfg.Engine.scheduler(l.kv.Layout(), l.blocks),
		MaxQueued:  cfg.Engine.MaxQueued, MaxQueuedTokens: cfg.Engine.MaxQueuedTokens,
		PlainRequestIDs: cfg.Engine.PlainRequestIDs, Speculation: w.newSpeculation(), Metrics: w.metrics, Log: cfg.Log,
	}
	engineCfg.Scheduler.Observer = w.newBlockObserver()
	if err := w.openTiers(&engineCfg); err != nil {
		return err
	}
	if cfg.Role != discovery.Undivided {
		if err := w.openConnector(); err != nil {
			return err
		}
		engineCfg.OnImportStarved = w.connector.EvictUnwanted
	}
	peers := w.newPeers()
	if peers != nil {
		engineCfg.Peer = peers.Store
	}
	transfers := metrics.NewTransfers(w.registry, w.connector)
	w.engine = engine.New(engineCfg)
	if peers != nil {
		w.fetch = fetch.NewService(peers, w.engine, l.limits.PoolTokens, cfg.Log)
	}
	if w.connector != nil {
		w.prefill = &prefill.Role{Engine: w.engine, Connector: w.connector, Metrics: transfers}
		w.decode = &decode.Role{Engine: w.engine, Connector: w.connector, Metrics: transfers}
	}
	return nil
}

// newPeers returns nil for a worker that neither fetches nor lends.
func (w *worker) newPeers() *fetch.Peers {
	counts := metrics.NewFetches(w.registry)
	if w.connector == nil || w.cfg.Transfer.NoFetch || !w.cfg.Engine.PrefixCaching {
		return nil
	}
	return fetch.NewPeers(fetch.Config{
		Connector: w.connector, Format: w.format(), Numerics: w.loaded.device.Info().Numerics, Trust: w.cfg.Network.Trust, Metrics: counts,
	})
}

func (c EngineConfig) scheduler(layout *device.KVLayout, blocks int) scheduler.Config {
	return scheduler.Config{
		Blocks: blocks, BlockSize: c.BlockSize, Groups: scheduler.GroupsOf(layout), StateBlocks: layout.State.Blocks, MaxSequences: c.MaxSequences,
		MaxBatchTokens: c.MaxBatchTokens, StepTarget: defaults.StepTarget, PrefixCaching: c.PrefixCaching,
	}
}

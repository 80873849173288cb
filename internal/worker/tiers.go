package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/kvtier"
	"github.com/baton-serving/baton/internal/metrics"
)

const (
	gib        = 1 << 30
	maxTierGiB = 1 << 20
)

// TierConfig sizes the tiers under the KV pool. A size of 0 leaves a tier out.
type TierConfig struct {
	// HostGiB is for all ranks together.
	HostGiB float64
	Dir     string
	DirGiB  float64
	// IgnoreKey leaves the files unsealed, for a cluster key that will not outlive them.
	IgnoreKey bool
}

func (c TierConfig) enabled() bool { return c.HostGiB > 0 || c.Dir != "" }

func (c TierConfig) validate(prefixCaching bool) error {
	switch {
	case !(c.HostGiB >= 0 && c.HostGiB <= maxTierGiB):
		return fmt.Errorf("--kv-offloading-size is in GiB, and must be from 0 to %d, got %v", maxTierGiB, c.HostGiB)
	case !(c.DirGiB >= 0 && c.DirGiB <= maxTierGiB):
		return fmt.Errorf("--kv-offloading-dir-size is in GiB, and must be from 0 to %d, got %v", maxTierGiB, c.DirGiB)
	case (c.Dir == "") != (c.DirGiB == 0):
		return errors.New("--kv-offloading-dir and --kv-offloading-dir-size must be given together")
	case c.enabled() && !prefixCaching:
		return errors.New("--kv-offloading-size and --kv-offloading-dir need the prefix cache, which is turned off")
	}
	return nil
}

// hostBytes is the most RAM that the tiers take outside the heap.
func (c TierConfig) hostBytes() int64 {
	if c.Dir == "" {
		return int64(c.HostGiB * gib)
	}
	return int64(c.HostGiB*gib) + kvtier.WriteQueueBytes
}

// openTiers puts the tiers under an engine's pool. They report to the pool's observer.
func (w *worker) openTiers(to *engine.Config) (err error) {
	sizes, l := w.cfg.Tiers, &w.loaded
	if !sizes.enabled() {
		return nil
	}
	cfg := kvtier.Config{
		KV: l.kv, HostBytes: int64(sizes.HostGiB * gib), Dir: sizes.Dir, DiskBytes: int64(sizes.DirGiB * gib),
		Identity: fmt.Sprintf("%+v %q", w.format(), l.device.Info().Numerics), Observer: to.Scheduler.Observer, Log: w.cfg.Log,
	}
	if key := w.cfg.Network.Trust.Key; !key.IsZero() && !sizes.IgnoreKey {
		cfg.Key = key.Derive(trust.KVFiles)
	} else if sizes.Dir != "" {
		w.cfg.Log.Warn("only their permissions protect the files in --kv-offloading-dir, which give away prompts; --cluster-key-file seals them")
	}
	if poolBytes := int64(l.blocks) * l.kv.Layout().BlockBytes(); cfg.HostBytes > 0 && cfg.HostBytes <= poolBytes {
		w.cfg.Log.Warn("--kv-offloading-size is no larger than the KV pool, whose blocks it holds too, so it will add few hits",
			"tier_bytes", cfg.HostBytes, "pool_bytes", poolBytes)
	}
	if w.tiers, err = kvtier.Open(cfg); err != nil {
		return err
	}
	metrics.WatchTiers(w.registry, w.tiers.Stats)
	to.Tiers = w.tiers
	to.Scheduler.Observer, to.Scheduler.OnCached = to.Scheduler.Observer.And(w.tiers.Changed), w.tiers.Released
	return nil
}

func (w *worker) runTiers(ctx context.Context) error {
	if w.tiers == nil {
		return nil
	}
	return w.tiers.Run(ctx)
}

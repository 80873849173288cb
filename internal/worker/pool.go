package worker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/host/hostlimits"
	"github.com/baton-serving/baton/internal/model"
)

const (
	// maxBlocks bounds the pool's accounts, which are in memory from the start.
	maxBlocks = 1 << 24
	// A default pool in RAM has hostPoolBytes for tokens, and room for hostPoolStates recurrent states.
	hostPoolBytes  = 1 << 30
	hostPoolStates = 16
)

// poolLayout also returns the size of a block. A size in bytes is that of each GPU's pool, or of all that a worker has in RAM.
func (l *loaded) poolLayout(m *model.Model, cfg Config) (layout *device.KVLayout, blockBytes int64, err error) {
	shape := m.KVShape(1, cfg.Engine.BlockSize)
	shape.Ranks = cfg.Model.Ranks
	if layout, err = shape.Layout(); err != nil {
		return nil, 0, err
	}
	if l.gpus == nil {
		return layout, layout.BlockBytes() * int64(cfg.Model.Ranks), nil
	}
	return layout, layout.BlockBytes(), nil
}

func (l *loaded) openPool(ctx context.Context, cfg Config) (err error) {
	layout, blockBytes, err := l.poolLayout(l.model, cfg)
	if err != nil {
		return err
	}
	sizes, onGPU, stateBytes := cfg.Engine, l.gpus != nil, int64(layout.State.Blocks)*blockBytes
	bytes := cmp.Or(int64(sizes.Blocks)*blockBytes, sizes.PoolBytes)
	inRAM := cfg.Tiers.hostBytes()
	if onGPU {
		if bytes, err = l.gpuPoolBytes(ctx, cfg, bytes, blockBytes); err != nil {
			return err
		}
	} else {
		if bytes == 0 {
			bytes = defaultHostPool(hostPoolBytes+hostPoolStates*stateBytes, inRAM, cfg.Log)
		}
		inRAM += bytes
	}
	draftBytes, err := l.openDraftPool(cfg, bytes)
	if err != nil {
		return err
	}
	// A number of blocks is the served model's alone, while a size in bytes covers both pools.
	if sizes.Blocks == 0 {
		bytes -= draftBytes
	} else if !onGPU {
		inRAM += draftBytes
	}
	warnOfLargeHostKV(inRAM, cfg.Log)
	hostlimits.LimitHeap(inRAM, cfg.Log) // the pool and the tiers take RAM only as they fill
	if l.blocks = int(min(bytes/blockBytes, maxBlocks)); l.blocks < 1 {
		return fmt.Errorf("--kv-cache-memory-bytes %d is less than one KV block, which takes %d bytes", bytes, blockBytes)
	}
	schedule := sizes.scheduler(layout.Whole, l.blocks)
	l.limits.PoolTokens = schedule.PoolTokens(l.limits.MaxModelLen)
	least := len(layout.Groups) + layout.State.Blocks
	if l.limits.PoolTokens == 0 {
		return fmt.Errorf("the KV pool has %d blocks, and this model needs %d (%d bytes) for its first token: raise --kv-cache-memory-bytes or --num-gpu-blocks-override",
			l.blocks, least, int64(least)*blockBytes)
	}
	if stateBytes > 0 {
		cfg.Log.Info("each sequence keeps a recurrent state in the KV pool", "state_bytes", stateBytes, "state_blocks", layout.State.Blocks,
			"max_sequences", min(l.blocks/least, sizes.MaxSequences), "max_snapshots", schedule.MaxSnapshots())
	}
	if l.limits.PoolTokens < l.limits.MaxModelLen {
		cfg.Log.Warn("the KV pool is smaller than --max-model-len; longer requests will be refused",
			"pool_tokens", l.limits.PoolTokens, "max_model_len", l.limits.MaxModelLen)
	}
	l.kv, err = l.model.NewKVCache(l.blocks, sizes.BlockSize)
	return err
}

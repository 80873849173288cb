package worker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/baton-serving/baton/internal/host/hostlimits"
)

const (
	// maxBlocks bounds the pool's accounts, which are in memory from the start.
	maxBlocks     = 1 << 24
	hostPoolBytes = 1 << 30
)

func (l *loaded) openPool(ctx context.Context, cfg Config) (err error) {
	shape := l.model.KVShape(1, cfg.Engine.BlockSize)
	shape.Ranks = cfg.Model.Ranks
	layout, err := shape.Layout()
	if err != nil {
		return err
	}
	// A size in bytes is that of each GPU's pool, or of all that a worker has in RAM.
	sizes, blockBytes, onGPU := cfg.Engine, layout.BlockBytes(), l.gpus != nil
	if !onGPU {
		blockBytes *= int64(cfg.Model.Ranks)
	}
	bytes := cmp.Or(int64(sizes.Blocks)*blockBytes, sizes.PoolBytes)
	inRAM := cfg.Tiers.hostBytes()
	if onGPU {
		if bytes, err = l.gpuPoolBytes(ctx, cfg, bytes, blockBytes); err != nil {
			return err
		}
	} else {
		if bytes == 0 {
			bytes = defaultHostPool(inRAM, cfg.Log)
		}
		inRAM += bytes
	}
	warnOfLargeHostKV(inRAM, cfg.Log)
	hostlimits.LimitHeap(inRAM, cfg.Log) // the pool and the tiers take RAM only as they fill
	if l.blocks = int(min(bytes/blockBytes, maxBlocks)); l.blocks < 1 {
		return fmt.Errorf("--kv-cache-memory-bytes %d is less than one KV block, which takes %d bytes", bytes, blockBytes)
	}
	schedule := sizes.scheduler(layout.Whole, l.blocks)
	l.limits.PoolTokens = schedule.PoolTokens(l.limits.MaxModelLen)
	if l.limits.PoolTokens == 0 {
		return fmt.Errorf("the KV pool has %d blocks, and this model needs %d for its first token: raise --kv-cache-memory-bytes or --num-gpu-blocks-override",
			l.blocks, len(layout.Groups))
	}
	if l.limits.PoolTokens < l.limits.MaxModelLen {
		cfg.Log.Warn("the KV pool is smaller than --max-model-len; longer requests will be refused",
			"pool_tokens", l.limits.PoolTokens, "max_model_len", l.limits.MaxModelLen)
	}
	l.kv, err = l.model.NewKVCache(l.blocks, sizes.BlockSize)
	return err
}

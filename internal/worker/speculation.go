package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sort"

	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/engine/speculate"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/vllm/specconfig"
)

const (
	// draftWindow is the most tokens of a request that a draft model sees, unless its max_model_len says otherwise.
	draftWindow = 4096
	// minDraftWindow leaves half a window room for a few drafts.
	minDraftWindow = 16
	// draftPoolShare is the most of the KV memory, one in so many bytes, that a draft model takes.
	draftPoolShare = 4
)

// draft is a loaded draft model.
type draft struct {
	model *model.Model
	// speculate.Model has no KV until the pool is sized.
	speculate.Model
}

// usesDraftModel is false on a worker that starts as prefill, which then pays nothing for the flag.
func (c Config) usesDraftModel() bool {
	return c.Speculation.Method == specconfig.DraftModel && c.Role != discovery.Prefill
}

func (c Config) draftModel() ModelConfig {
	served, given := c.Model, c.Speculation
	return ModelConfig{
		Name: given.Model, Revision: given.Revision, Quantization: given.Quantization, KVDType: given.KVDType,
		DType: served.DType, Dummy: served.Dummy, Seed: served.Seed, Ranks: served.Ranks, Progress: served.Progress,
	}
}

func (c Config) validateDraftModel() error {
	return draftError(cmp.Or(model.CheckQuantization(c.Speculation.Quantization), model.CheckKVDType(c.Speculation.KVDType)))
}

func draftError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: draft model: %w", specconfig.Flag, err)
}

// LocateDraftModel downloads the draft model, if cfg names one, so that several workers need not.
func LocateDraftModel(ctx context.Context, cfg Config) error {
	if !cfg.usesDraftModel() {
		return nil
	}
	return draftError(UseFolder(ctx, cfg.draftModel(), func(string) error { return nil }))
}

// logitRows is the most rows of logits that a step of decoding needs.
func (c Config) logitRows() int {
	streams := c.Engine.MaxSequences
	return min(max(streams, min(streams*(1+c.Speculation.Tokens), speculate.MaxRows)), c.Engine.MaxBatchTokens)
}

// loadDraft comes after the served model, and before the pool takes what memory is left.
func (l *loaded) loadDraft(ctx context.Context, cfg Config) error {
	if !cfg.usesDraftModel() {
		return nil
	}
	draftCfg := cfg.draftModel()
	return draftError(UseFolder(ctx, draftCfg, func(dir string) error {
		own := loaded{files: map[string][]byte{}}
		described, err := draftCfg.describe(dir)
		if err := cmp.Or(err, own.loadText(dir, draftCfg)); err != nil {
			return err
		}
		if err := l.checkVocabulary(described.Config.VocabSize, own.text); err != nil {
			return fmt.Errorf("%s has another vocabulary than the served model: %w", draftCfg.Name, err)
		}
		opts := draftCfg.options()
		opts.MaxBatchTokens, opts.MaxLogitRows = speculate.ModelBatchTokens, speculate.ModelStreams
		// Half of a window is what a model sees when it starts on a request.
		opts.MaxModelLen = min(cmp.Or(cfg.Speculation.MaxModelLen, draftWindow), described.Config.MaxPositions, 2*l.limits.MaxModelLen)
		if l.gpus == nil {
			opts.CheckRoom = checkHostRoom
		}
		small, err := model.Load(dir, l.device, opts)
		l.draft = &draft{small, speculate.Model{Runner: small, Window: opts.MaxModelLen}}
		return err
	}))
}

// checkVocabulary compares only the tokens, since a draft model never encodes text.
func (l *loaded) checkVocabulary(size int, text *modeltext.Text) error {
	served, other := l.text.Tokenizer, text.Tokenizer
	switch {
	case size != l.limits.VocabSize:
		return fmt.Errorf("it has %d tokens, not %d", size, l.limits.VocabSize)
	case (served == nil) != (other == nil):
		return errors.New("only one of the two has a tokenizer")
	case served == nil:
		return nil
	}
	for id := range int32(size) {
		if want, got := served.TokenBytes(id), other.TokenBytes(id); !bytes.Equal(got, want) {
			return fmt.Errorf("its token %d is %.40q, not %.40q", id, got, want)
		}
	}
	return nil
}

// openDraftPool gives a draft model its share of so many bytes of KV, and returns what it took.
func (l *loaded) openDraftPool(cfg Config, kvBytes int64) (taken int64, err error) {
	d := l.draft
	if d == nil {
		return 0, nil
	}
	layout, blockBytes, err := l.poolLayout(d.model, cfg)
	if err != nil {
		return 0, draftError(err)
	}
	streams := min(cfg.Engine.MaxSequences, speculate.ModelStreams)
	blocks := int(min(kvBytes/draftPoolShare/blockBytes, int64(streams*speculate.WindowBlocks(layout, d.Window))))
	if least := speculate.WindowBlocks(layout, min(minDraftWindow, d.Window)); blocks < least {
		return 0, draftError(fmt.Errorf("it needs %d bytes of KV, which is over a quarter of the KV pool: raise --kv-cache-memory-bytes or --num-gpu-blocks-override", int64(least)*blockBytes))
	}
	d.Window = sort.Search(d.Window, func(tokens int) bool { return speculate.WindowBlocks(layout, tokens+1) > blocks })
	d.KV, err = d.model.NewKVCache(blocks, cfg.Engine.BlockSize)
	taken = int64(blocks) * blockBytes
	cfg.Log.Info("loaded the draft model", "model", cfg.Speculation.Model, "weight_bytes", d.model.WeightBytes(), "kv_bytes", taken, "window", d.Window)
	return taken, draftError(err)
}

// newSpeculation returns nil for a worker that does not speculate.
func (w *worker) newSpeculation() *engine.Speculation {
	given, log := w.cfg.Speculation, w.cfg.Log
	if given.Method == "" {
		return nil
	}
	for _, idle := range given.Idle {
		log.Info("a "+specconfig.Flag+" key has no effect", "key", idle)
	}
	cfg := speculate.Config{MaxDrafts: given.Tokens, MinMatch: given.LookupMin}
	switch {
	case w.loaded.draft != nil:
		cfg.Model = &w.loaded.draft.Model
	case given.Method == specconfig.DraftModel:
		log.Info("a prefill worker loads no draft model; if it ever decodes, it drafts by n-grams")
	case given.Substituted():
		log.Warn("Baton lacks this method of speculation, so it drafts by n-grams; the answers are the same", "method", given.Method)
	}
	return &engine.Speculation{Speculator: speculate.New(cfg), Metrics: metrics.NewSpeculation(w.registry, w.cfg.Model.ServedNames[0], given.Tokens)}
}

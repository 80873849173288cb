package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/model/hub"
	"github.com/baton-serving/baton/internal/model/tinymodel"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/chattemplate"
)

// loaded is a model on its device, with its KV pool and its text.
type loaded struct {
	device device.Device
	// gpus has each rank's, and is nil on a CPU.
	gpus  []device.GPU
	model *model.Model
	kv    device.KVCache
	// draft is nil unless a draft model speculates.
	draft  *draft
	blocks int
	// stagingBytes is the memory that the pool has left on each GPU for NCCL.
	stagingBytes int64
	files        map[string][]byte
	text         *modeltext.Text
	limits       request.Limits
	// fingerprint covers config, weights and tokenizer.
	fingerprint [32]byte
}

// Locate returns the lasting folder of a model, and downloads it if need be. A
// model that cannot be served is refused before its weights are downloaded.
func Locate(ctx context.Context, cfg ModelConfig) (string, error) {
	if cfg.builtIn() {
		return tinymodel.Dir()
	}
	return hub.Resolve(ctx, cfg.Name, hub.Options{
		Revision: cfg.Revision, Progress: cfg.Progress, SkipWeights: cfg.Dummy,
		CheckConfig: func(dir string) error {
			return useOverridden(dir, cfg.Overrides, func(dir string) error {
				_, err := cfg.describe(dir)
				return err
			})
		},
	})
}

// UseFolder calls use with the folder of a model, as --hf-overrides makes it, which may be gone afterwards.
// Unlike [Locate], it needs no cache for the built-in model.
func UseFolder(ctx context.Context, cfg ModelConfig, use func(dir string) error) error {
	useSaved := func(dir string) error { return useOverridden(dir, cfg.Overrides, use) }
	if cfg.builtIn() {
		return tinymodel.Use(useSaved)
	}
	dir, err := Locate(ctx, cfg)
	if err != nil {
		return err
	}
	return useSaved(dir)
}

// Describe checks a model's JSON files as a worker does, tokenizer and chat template
// included. It neither downloads nor reads any weights.
func Describe(ctx context.Context, cfg ModelConfig) (d *model.Description, err error) {
	cfg.Dummy = true
	err = UseFolder(ctx, cfg, func(dir string) error {
		l := loaded{files: map[string][]byte{}}
		d, err = cfg.describe(dir)
		if err := cmp.Or(err, l.loadText(dir, cfg)); err != nil {
			return err
		}
		d.Warnings = l.text.Warnings()
		return nil
	})
	return d, err
}

func (c ModelConfig) describe(dir string) (*model.Description, error) {
	d, err := model.Describe(dir, c.options())
	if err != nil {
		return nil, err
	}
	if err := d.CheckRanks(cmp.Or(c.Ranks, 1)); err != nil || c.checkFit == nil {
		return d, err
	}
	return d, c.checkFit(d.Cost)
}

func (c ModelConfig) options() model.Options {
	return model.Options{DType: c.DType, KVDType: c.KVDType, Quantization: c.Quantization, ExpertParallel: c.ExpertParallel, Dummy: c.Dummy, Seed: c.Seed}
}

func (c ModelConfig) builtIn() bool {
	_, err := os.Stat(c.Name)
	return err != nil && c.Name == tinymodel.Name
}

// load fills l, for the life of the process.
func (l *loaded) load(ctx context.Context, cfg Config) (err error) {
	l.files = map[string][]byte{}
	if given := cfg.Model.ChatTemplate; given != "" {
		name, content, err := chattemplate.Replacement(given)
		if err != nil {
			return fmt.Errorf("--chat-template: %w", err)
		}
		l.files[name] = content
	}
	if err := l.openDevice(cfg); err != nil {
		return err
	}
	if l.gpus != nil {
		cfg.Model.checkFit = func(cost model.Cost) error { return l.checkGPUFit(cost, cfg) }
	}
	if err := UseFolder(ctx, cfg.Model, func(dir string) error {
		var both errgroup.Group
		both.Go(func() error { return l.loadText(dir, cfg.Model) })
		both.Go(func() error { return l.loadWeights(dir, cfg) })
		return both.Wait()
	}); err != nil {
		return err
	}
	for _, warning := range slices.Concat(l.model.Warnings(), l.text.Warnings()) {
		cfg.Log.Warn(warning)
	}
	if cfg.Model.ExpertParallel && l.model.Description().Experts.Weights == 0 {
		cfg.Log.Warn("--enable-expert-parallel has no effect, because the model has no experts")
	}
	formats := l.text.Format.Names()
	cfg.Log.Info("formats of the model's output", "reasoning_parser", cmp.Or(formats.Reasoning, "none"), "tool_call_parser", cmp.Or(formats.Tools, "none"))
	weights, tokenizer := l.model.Fingerprint(), l.text.Fingerprint()
	l.fingerprint = sha256.Sum256(append(weights[:], tokenizer[:]...))
	if err := l.loadDraft(ctx, cfg); err != nil {
		return err
	}
	return l.openPool(ctx, cfg)
}

// loadText adds the folder's files to l.files, but no template if that has --chat-template's.
func (l *loaded) loadText(dir string, cfg ModelConfig) (err error) {
	for _, name := range modeltext.FileNames() {
		if cfg.ChatTemplate != "" && slices.Contains(chattemplate.TemplateFiles, name) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			l.files[name] = jsonfile.UTF8(data)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if cfg.Chat.MaxNewTokens, err = cfg.Generation.applyTo(l.files); err != nil {
		return err
	}
	if err := cfg.Chat.AddTo(l.files); err != nil {
		return err
	}
	l.text, err = modeltext.Load(l.files)
	return err
}

func (l *loaded) loadWeights(dir string, cfg Config) error {
	described, err := cfg.Model.describe(dir)
	if err != nil {
		return err
	}
	shape := described.Config
	l.limits = request.Limits{VocabSize: shape.VocabSize, MaxModelLen: chooseModelLen(shape, cfg.Engine.MaxModelLen, cfg.Log)}
	opts := cfg.Model.options()
	opts.MaxBatchTokens, opts.MaxModelLen = cfg.Engine.MaxBatchTokens, l.limits.MaxModelLen
	opts.MaxLogitRows = cfg.logitRows()
	if l.gpus == nil {
		opts.CheckRoom = checkHostRoom
	}
	l.model, err = model.Load(dir, l.device, opts)
	return err
}

// chooseModelLen takes 0 to ask for the model's default.
func chooseModelLen(shape *model.Config, asked int, log *slog.Logger) int {
	if asked > shape.MaxPositions {
		log.Warn("--max-model-len is more than the model has positions for; using the model's limit", "asked", asked, "limit", shape.MaxPositions)
	}
	return min(cmp.Or(asked, shape.DefaultLength()), shape.MaxPositions)
}

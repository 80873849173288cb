package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model/checkpoint"
)

// Options says how to load a model.
type Options struct {
	// DType is the format of weights and KV: "bfloat16", "float16" or "half",
	// "float32" or "float". "auto" and "" mean the checkpoint's 16-bit format,
	// and bfloat16 for a float32 checkpoint.
	DType string
	// KVDType is "fp8" or "fp8_e4m3" to keep KV in 8 bits. "auto" and "" mean DType.
	KVDType string
	// Quantization is [Int8] or [Int4] to store the matrices of an unquantized checkpoint in 8 bits,
	// or most of them in 4. A quantized checkpoint needs no word here, but its
	// method may be named, as in vLLM.
	Quantization string
	// ExpertParallel gives each rank of a tensor-parallel device whole experts, and not some rows of every expert.
	ExpertParallel bool
	// Dummy makes random weights from Seed, and reads only the JSON files.
	Dummy bool
	Seed  int64
	// MaxBatchTokens bounds the tokens of one batch; 0 means 2,048.
	MaxBatchTokens int
	// MaxModelLen bounds the length of a sequence; 0 means the model's own limit.
	MaxModelLen int
	// MaxLogitRows is the number of rows of logits that a device which runs ahead makes
	// room for at once; 0 means 256. A batch that wants more allocates more.
	MaxLogitRows int
	// CheckRoom, if set, is given the bytes of weights that are still to be read, and
	// its error ends the load. It is called before any is allocated, and now and then
	// after it, since other processes may be loading too, and must be safe for concurrent use.
	CheckRoom func(bytes int64) error
}

// CheckQuantization refuses a value that [Options.Quantization] cannot have.
func CheckQuantization(choice string) error {
	if choice != "" && choice != Unquantized && !MadeAtLoad(choice) && quantizationMethods[choice] == "" {
		return fmt.Errorf("quantization %q is not one of none, int8, int4, %s; int8 and int4 are made at load, and the others are read from a checkpoint that has them",
			choice, strings.Join(slices.Sorted(maps.Keys(quantizationMethods)), ", "))
	}
	return nil
}

const defaultMaxBatchTokens, defaultMaxLogitRows = 2048, 256

func newJob(config *Config, weights source, opts Options) (*job, error) {
	j := &job{
		config: config, source: weights, float8: isFloat8(opts.KVDType), expertParallel: opts.ExpertParallel,
		maxBatchTokens: cmp.Or(opts.MaxBatchTokens, defaultMaxBatchTokens), maxModelLen: cmp.Or(opts.MaxModelLen, config.MaxPositions),
	}
	if MadeAtLoad(opts.Quantization) {
		j.atLoad = opts.Quantization
	}
	if j.maxBatchTokens < 0 {
		return nil, fmt.Errorf("the limit on batched tokens must be positive, not %d", j.maxBatchTokens)
	}
	if j.maxModelLen < 0 || j.maxModelLen > config.MaxPositions {
		return nil, fmt.Errorf("max model length %d is outside the model's range of 1 to %d", j.maxModelLen, config.MaxPositions)
	}
	var err error
	j.dtype, err = chooseDType(opts.DType, weights.mainDType(), config.savedAs)
	return j, cmp.Or(err, CheckKVDType(opts.KVDType), CheckQuantization(opts.Quantization), config.quantization.allow(opts.Quantization))
}

// Load reads the Hugging Face folder dir onto dev. The weights pass through the
// host in small pieces, and no file stays open.
func Load(dir string, dev device.Device, opts Options) (*Model, error) {
	config, err := ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	var weights source = dummySource{opts.Seed}
	if !opts.Dummy {
		files, err := checkpoint.Open(dir)
		if err != nil {
			return nil, err
		}
		defer files.Close()
		weights = checkpointSource{files}
	}
	j, err := newJob(config, weights, opts)
	if err != nil {
		return nil, err
	}
	m := &Model{device: dev, maxBatchTokens: j.maxBatchTokens, maxModelLen: j.maxModelLen}
	if err := m.load(j, opts); err != nil {
		_ = m.Close()
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return m, nil
}

func (m *Model) load(j *job, opts Options) error {
	ranks := m.device.Info().Ranks
	_, listed := j.build(nil)
	if listed.err != nil {
		return listed.err
	}
	if err := listed.cost.CheckRanks(ranks); err != nil {
		return err
	}
	if opts.CheckRoom != nil {
		if err := opts.CheckRoom(int64(ranks) * listed.cost.RankWeightBytes(ranks)); err != nil {
			return err
		}
	}
	net, l := j.build(m.device)
	m.pass = pass{layers: j.config.Layers, x: l.buffer("residual", j.config.HiddenSize), normed: l.buffer("normed", j.config.HiddenSize)}
	m.network, m.description, m.warnings, m.memory = net, l.description(), l.warnings, slices.Concat(l.weights, l.buffers)
	if l.err != nil {
		return l.err
	}
	for _, weights := range l.weights {
		m.weightBytes += weights.Bytes()
	}
	if opts.CheckRoom != nil {
		recheckRoom(l.toFill, opts.CheckRoom)
	}
	if err := fillAll(j.source, l.toFill, l.digest); err != nil {
		return err
	}
	if m.Quantization() != Unquantized {
		l.digest.Write([]byte(m.Quantization()))
	}
	if j.atLoad != "" {
		l.digest.Write([]byte(atLoadVersion))
	}
	l.digest.Sum(m.fingerprint[:0])
	if err := m.openQueue(l, opts); err != nil || ranks == 1 {
		return err
	}
	return m.allocateActivations()
}

// recheckRoom has some of the fills ask first whether they and all later ones fit.
func recheckRoom(fills []fill, check func(bytes int64) error) {
	const interval = 256 << 20
	var toCome, checked int64
	for i, f := range slices.Backward(fills) {
		shape := f.matrix.Shape()
		rows, _ := f.size()
		toCome += shape.Bytes() / int64(shape.AllRows()) * int64(rows)
		if toCome-checked >= interval {
			bytes := toCome
			fills[i].before, checked = func() error { return check(bytes) }, bytes
		}
	}
}

func (m *Model) openQueue(l *loader, opts Options) (err error) {
	m.pass.Queue, err = m.device.NewQueue()
	m.async, _ = m.pass.Queue.(device.AsyncQueue)
	if err != nil || !m.RunsAhead() {
		return err
	}
	// Take all the memory that serving needs now, so that what is left can go to KV.
	workload := device.Workload{
		Rows: m.maxBatchTokens, LogitRows: min(cmp.Or(opts.MaxLogitRows, defaultMaxLogitRows), m.maxBatchTokens), Length: m.maxModelLen,
		Heads: l.cost.Heads, KV: l.cost.KV, Weights: l.layerWeights, Recurrent: l.recurrent,
	}
	for _, mixture := range l.mixtures {
		workload.Experts = append(workload.Experts, mixture.Experts)
	}
	if err := m.fitLogits(workload.LogitRows); err != nil {
		return err
	}
	return m.async.Reserve(workload)
}

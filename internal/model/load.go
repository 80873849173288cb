package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model/checkpoint"
)

// Options says how to load a model.
type Options struct {
	// DType is the format of weights and KV: "bfloat16", "float16" or "half",
	// "float32" or "float". "auto" and "" mean the checkpoint's 16-bit format,
	// and bfloat16 for a float32 checkpoint.
	DType string
	// Quantization is [Int8] to store weight matrices in 8 bits, on a device that
	// can. KV keeps DType. "" means [Unquantized].
	Quantization string
	// Dummy makes random weights from Seed, and reads only config.json.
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

// The values of [Options.Quantization].
const (
	Unquantized = "none"
	Int8        = "int8"
)

// CheckQuantization refuses a value that [Options.Quantization] cannot have.
func CheckQuantization(choice string) error {
	if choice != "" && choice != Unquantized && choice != Int8 {
		return fmt.Errorf("quantization %q is not one of none, int8; int8 is made at load from an unquantized checkpoint", choice)
	}
	return nil
}

const defaultMaxBatchTokens, defaultMaxLogitRows = 2048, 256

// Load reads the Hugging Face folder dir onto dev. The weights pass through the
// host in small pieces, and no file stays open.
func Load(dir string, dev device.Device, opts Options) (*Model, error) {
	if err := CheckQuantization(opts.Quantization); err != nil {
		return nil, err
	}
	config, err := ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	m := &Model{
		config:         config,
		device:         dev,
		quantization:   cmp.Or(opts.Quantization, Unquantized),
		maxBatchTokens: cmp.Or(opts.MaxBatchTokens, defaultMaxBatchTokens),
		maxModelLen:    cmp.Or(opts.MaxModelLen, config.MaxPositions),
	}
	if m.maxBatchTokens < 0 {
		return nil, fmt.Errorf("the limit on batched tokens must be positive, not %d", m.maxBatchTokens)
	}
	if m.maxModelLen < 0 || m.maxModelLen > config.MaxPositions {
		return nil, fmt.Errorf("max model length %d is outside the model's range of 1 to %d", m.maxModelLen, config.MaxPositions)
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
	if m.dtype, err = chooseDType(opts.DType, weights.mainDType(), config.savedAs); err != nil {
		return nil, err
	}
	if err := m.load(weights, opts); err != nil {
		_ = m.Close()
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return m, nil
}

func (m *Model) load(weights source, opts Options) error {
	if opts.CheckRoom != nil {
		if err := m.checkRoom(weights, opts.CheckRoom); err != nil {
			return err
		}
	}
	c := m.config
	l := &loader{model: m, source: weights, digest: sha256.New()}
	if err := json.NewEncoder(l.digest).Encode(c); err != nil {
		return err
	}
	m.network = architectures[c.Architecture].build(c, l)
	m.pass = pass{
		config:   c,
		x:        l.buffer(c.HiddenSize),
		normed:   l.buffer(c.HiddenSize),
		qkv:      l.buffer((c.Heads + 2*c.KVHeads) * c.HeadSize),
		attended: l.buffer(c.Heads * c.HeadSize),
		inner:    l.buffer(c.MLPSize),
	}
	if l.err != nil {
		return l.err
	}
	m.warnings = l.warnings
	if unused := weights.unused(l.found); len(unused) > 0 {
		m.warnings = append(m.warnings, fmt.Sprintf("config.json has no place for %d of the checkpoint's tensors, such as %.100q; they are left out", len(unused), unused[0]))
	}
	if opts.CheckRoom != nil {
		m.recheckRoom(l.fills, opts.CheckRoom)
	}
	if err := weights.fill(l.fills, l.digest); err != nil {
		return err
	}
	if m.quantization != Unquantized {
		l.digest.Write([]byte(m.quantization))
	}
	l.digest.Sum(m.fingerprint[:0])

	var err error
	if m.pass.Queue, err = m.device.NewQueue(); err != nil {
		return err
	}
	m.async, _ = m.pass.Queue.(device.AsyncQueue)
	if !m.RunsAhead() {
		return nil
	}
	// Take all the memory that serving needs now, so that what is left can go to KV.
	logitRows := min(cmp.Or(opts.MaxLogitRows, defaultMaxLogitRows), m.maxBatchTokens)
	if err := m.fitLogits(logitRows); err != nil {
		return err
	}
	return m.async.Reserve(device.Workload{
		Rows: m.maxBatchTokens, LogitRows: logitRows, Length: m.maxModelLen,
		Heads: c.Heads, KVHeads: c.KVHeads, HeadSize: c.HeadSize, Weights: l.layerWeights,
	})
}

package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model/checkpoint"
)

// A job is what one load is given. It may list the weights more than once.
type job struct {
	config *Config
	source source
	dtype  device.DType
	// atLoad is Int8, Int4 or empty.
	atLoad string
	// float8 is for the KV cache.
	float8                      bool
	expertParallel              bool
	maxBatchTokens, maxModelLen int
	// headIsCopy is nil until a saved head has been compared with the embeddings.
	headIsCopy *bool
}

// A loader gives a family its weights by name. After an error its methods do
// nothing, so that a family can list its weights unchecked.
//
// Matrices are only allocated here. They are filled once every tensor has been
// found, so a bad checkpoint fails before the long part of loading.
type loader struct {
	*job
	// device is nil for a loader that only lists, and then reads no weights.
	device device.Device
	// normOffset is added to the saved weights of every RMSNorm.
	normOffset float32
	// layer is the one that is being listed.
	layer int

	cost   Cost
	digest hash.Hash // becomes the fingerprint
	// toFill is the work that remains once the network is built.
	toFill []fill
	// found holds the saved names of the tensors in use. Any other is an error,
	// unless its name is known to be unneeded or starts with one of optional.
	found, optional []string
	warnings        []string
	err             error

	weights, buffers []device.Memory
	// layerWeights are the matrices of all linear layers but the head and the experts.
	layerWeights []device.Matrix
	mixtures     []*mixture
	recurrent    device.DeltaShape
	buffersByUse map[bufferUse]device.Buffer
	rotations    map[string]device.Vector
}

type bufferUse struct {
	purpose string
	width   int
}

// build returns the job's network, with the loader that knows what it took.
func (j *job) build(dev device.Device) (network, *loader) {
	l := &loader{
		job: j, device: dev, digest: sha256.New(), buffersByUse: map[bufferUse]device.Buffer{}, rotations: map[string]device.Vector{},
		cost: Cost{KV: device.KVShape{DType: j.dtype, Float8: j.float8}, matrices: map[device.MatrixShape]int{}},
	}
	l.err = j.writeIdentity(l.digest)
	net := j.config.family.build(l)
	if l.err == nil {
		l.err = l.checkAllRead()
	}
	return net, l
}

// writeIdentity starts a fingerprint with all that decides the answers, but for the weights.
func (j *job) writeIdentity(digest io.Writer) error {
	encoder := json.NewEncoder(digest)
	own, err := json.Marshal(j.config.family)
	err = cmp.Or(err, encoder.Encode(j.config))
	if string(own) != "{}" {
		err = cmp.Or(err, encoder.Encode(json.RawMessage(own)))
	}
	if factors := j.config.Rope.pairFactors(j.maxModelLen); factors != nil {
		err = cmp.Or(err, encoder.Encode(factors))
	}
	return err
}

// unneeded matches what checkpoints hold beside weights: masks and rotary tables, the
// scales of activations, which are not quantized here, and those of an FP8 cache.
var unneeded = regexp.MustCompile(`\.attn\.(masked_)?bias$|rotary_emb\.|[._](input(_global)?|activation|output|prob|[qkv]|kv)_scale$|\.weight_shape$`)

func (l *loader) checkAllRead() error {
	unread := slices.DeleteFunc(l.source.unused(l.found), func(name string) bool {
		return unneeded.MatchString(name) || l.config.wrapped && otherModality.MatchString(name) ||
			slices.ContainsFunc(l.optional, func(start string) bool { return strings.HasPrefix(name, start) })
	})
	if len(unread) > 0 {
		return fmt.Errorf("config.json has no place for %d of the checkpoint's tensors, such as %.100q", len(unread), unread[0])
	}
	return nil
}

// skipDraftLayers lets a checkpoint have layers after the last, which predict further tokens.
func (l *loader) skipDraftLayers(count int) {
	for i := range min(count, maxLayers) {
		l.optional = append(l.optional, l.config.spellings(fmt.Sprintf("model.layers.%d.", l.config.Layers+i))...)
	}
}

// linearStyle says how a linear layer is saved and applied.
type linearStyle struct {
	bias       bool
	transposed bool // saved as [inputs][outputs]
	gated      bool
	activation device.Activation
	// A table, whose rows are looked up, is never saved quantized. An exact layer is neither quantized nor, if the device can help it, rounded.
	table, exact bool
	// A small layer is not quantized as it loads, which would cost more in accuracy than it saves.
	small bool
	split device.Split
	// order, unless it is nil, lists the outputs to take, counted over all parts.
	order []device.Run
	// interleaved are runs of that order, in a layer of one part, whose even outputs are to come before their odd ones.
	interleaved []device.Run
}

// A part is a saved linear layer. Parts that share an input are stacked and
// computed as one product.
type part struct {
	name    string
	outputs int
}

// layers yields the index of each layer, and stops at the first error.
func (l *loader) layers() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < l.config.Layers && l.err == nil; i++ {
			l.layer = i
			if !yield(i) {
				return
			}
		}
	}
}

func (l *loader) linear(style linearStyle, inputs int, parts ...part) device.Linear {
	weight := l.matrix(&l.cost.Layers, device.MatrixShape{Gated: style.gated, Split: style.split}, l.fills(style, inputs, parts...))
	layer := device.Linear{Weight: weight, Activation: style.activation}
	if !style.exact {
		l.layerWeights = append(l.layerWeights, weight)
	}
	if style.bias {
		var bias []float32
		for _, p := range parts {
			bias = append(bias, l.values(p.name+".bias", p.outputs)...)
		}
		if style.order != nil && bias != nil {
			for _, run := range style.interleaved {
				separate(bias[run.First:run.End()], 1)
			}
			bias = device.Pick(bias, style.order)
		}
		layer.Bias = l.constants(bias)
	}
	return layer
}

func (l *loader) table(name string, rows, width int, split device.SplitKind) device.Matrix {
	return l.matrix(&l.cost.Tables, device.MatrixShape{Split: device.Split{Kind: split}}, l.fills(linearStyle{table: true}, width, part{name, rows}))
}

// fills finds the weights of each part.
func (l *loader) fills(style linearStyle, inputs int, parts ...part) (fills []fill) {
	for _, p := range parts {
		shape := weightShape{rows: p.outputs, columns: inputs, transposed: style.transposed, table: style.table, exact: style.exact}
		w := l.weight(p.name+".weight", shape)
		if style.small && w.scheme == nil {
			w.stored = device.Quantization{}
		}
		fills = append(fills, w.fills()...)
	}
	if style.order != nil {
		fills = pickRows(fills, style.order)
	}
	for i, f := range fills {
		fills[i].separates = slices.Contains(style.interleaved, f.taken)
	}
	return fills
}

// maxMatrixBytes keeps the sums of a [Cost] in range.
const maxMatrixBytes = 1 << 46

// matrix makes room for the rows of fills, one after another, and counts them in share.
// Of the shape, it needs only what the fills do not say.
func (l *loader) matrix(share *Share, shape device.MatrixShape, fills []fill) device.Matrix {
	if l.err != nil {
		return nil
	}
	_, shape.Columns = fills[0].size()
	shape.DType, shape.Quantization = l.dtype, fills[0].stored
	shape.KeepFloat32 = fills[0].exact && fills[0].values.dtype == checkpoint.F32
	for i, f := range fills {
		if f.stored != shape.Quantization {
			l.err = fmt.Errorf("tensors %s and %s are computed together, so they must be quantized alike", fills[0].values.name, f.values.name)
			return nil
		}
		rows, _ := f.size()
		fills[i].firstRow, shape.Rows = shape.Rows, shape.Rows+rows
	}
	shape.Rows /= max(shape.Experts, 1)
	if l.takesInt4(share, shape) {
		shape.Quantization = device.BlockInt4
	}
	if shape.Bytes() > maxMatrixBytes {
		l.err = fmt.Errorf("config.json calls for over %d bytes in tensor %s", maxMatrixBytes, fills[0].values.name)
		return nil
	}
	share.Weights, share.Bytes = share.Weights+int64(shape.AllRows())*int64(shape.Columns), share.Bytes+shape.Bytes()
	l.cost.matrices[shape]++
	if l.device == nil {
		return nil
	}

	var matrix device.Matrix
	matrix, l.err = l.device.NewMatrix(shape)
	if l.err != nil {
		return nil
	}
	for _, f := range fills {
		f.matrix = matrix
		l.toFill = append(l.toFill, f)
	}
	l.weights = append(l.weights, matrix)
	return matrix
}

func (l *loader) rmsNorm(name string) device.Norm {
	return device.Norm{Weight: l.constants(l.normWeights(name, l.config.HiddenSize)), Epsilon: l.config.NormEpsilon}
}

func (l *loader) layerNorm(name string) device.Norm {
	norm := l.rmsNorm(name)
	norm.Centered, norm.Bias = true, l.constants(l.values(name+".bias", l.config.HiddenSize))
	return norm
}

func (l *loader) normWeights(name string, length int) []float32 {
	weights := l.values(name+".weight", length)
	for i := 0; l.normOffset != 0 && i < len(weights); i++ {
		weights[i] += l.normOffset
	}
	return weights
}

// values reads a small tensor.
func (l *loader) values(name string, shape ...int) []float32 {
	t := l.find(name, shape, floatTypes)
	if l.err != nil || l.device == nil {
		return nil
	}
	var values []float32
	values, l.err = l.source.values(t, l.digest)
	return values
}

// scalar reads a tensor of one value, which must be finite and not 0.
func (l *loader) scalar(name string) float32 {
	values := l.values(name, 1)
	if len(values) == 0 {
		return 1
	}
	if l.err == nil && (values[0] == 0 || !isFinite(values[0])) {
		l.err = fmt.Errorf("tensor %s cannot be %g", name, values[0])
	}
	return values[0]
}

// constants puts values on the device.
func (l *loader) constants(values []float32) device.Vector {
	if l.err != nil || l.device == nil {
		return nil
	}
	var vector device.Vector
	vector, l.err = l.device.NewVector(values)
	if l.err != nil {
		return nil
	}
	l.weights = append(l.weights, vector)
	return vector
}

// frequencies gives layers that rotate alike one vector, so that a device can share their sines and cosines.
func (l *loader) frequencies(values []float32) device.Vector {
	key := fmt.Sprint(values)
	if l.rotations[key] == nil {
		l.rotations[key] = l.constants(values)
	}
	return l.rotations[key]
}

// buffer returns room for a row of activations for each token of a batch. The parts
// of all layers that ask with the same purpose and width share it.
func (l *loader) buffer(purpose string, width int) device.Buffer {
	use := bufferUse{purpose, width}
	if l.err != nil || l.device == nil || l.buffersByUse[use] != nil {
		return l.buffersByUse[use]
	}
	var buffer device.Buffer
	buffer, l.err = l.device.NewBuffer(l.maxBatchTokens, width)
	if l.err != nil {
		return nil
	}
	l.buffersByUse[use], l.buffers = buffer, append(l.buffers, buffer)
	return buffer
}

func (l *loader) find(name string, shape []int, types []checkpoint.DType) (t tensor) {
	if l.err == nil {
		t, l.err = l.source.find(l.savedName(name), shape, types)
		l.found = append(l.found, t.name)
	}
	return t
}

func (l *loader) has(name string) bool { return l.source.has(l.savedName(name)) }

// fits reports whether a tensor of weights is saved in this shape.
func (l *loader) fits(name string, shape ...int) bool {
	_, err := l.source.find(l.savedName(name), shape, append([]checkpoint.DType{checkpoint.F8E4M3}, floatTypes...))
	return err == nil
}

func (l *loader) savedName(name string) string {
	spellings := l.config.spellings(name)
	return spellings[max(slices.IndexFunc(spellings, l.source.has), 0)]
}

package cpu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// checkAgainstPlain guards against a compiler or a processor that the kernels
// never met. It takes a few milliseconds.
func checkAgainstPlain(set kernelSet) error {
	for name, format := range map[string]device.MatrixShape{
		"bfloat16": {DType: device.BFloat16}, "float16": {DType: device.Float16}, "float32": {DType: device.Float32},
		"int8": {DType: device.BFloat16, Quantization: device.Int8}, "int4": {DType: device.BFloat16, Quantization: device.BlockInt4},
		"fp8":        {DType: device.BFloat16, Quantization: device.Quantization{Code: device.E4M3, Group: 16, Scales: device.Float32}},
		"fp4":        {DType: device.BFloat16, Quantization: device.Quantization{Code: device.E2M1, Group: 16, Scales: device.BFloat16}},
		"saved int4": {DType: device.BFloat16, Quantization: device.Quantization{Code: device.Int4, Group: 32, Scales: device.Float16}},
	} {
		want, wantErr := runProbe(plainKernels(), format)
		got, gotErr := runProbe(set, format)
		if err := errors.Join(wantErr, gotErr); err != nil {
			return err
		}
		for i := range want {
			if got[i] != want[i] {
				return fmt.Errorf("with %s weights, output %d is %g where the plain kernels give %g", name, i, got[i], want[i])
			}
		}
	}
	return nil
}

// runProbe takes one sequence through a small layer, in steps of every tile
// height, and returns all the outputs.
func runProbe(set kernelSet, format device.MatrixShape) (outputs []float32, err error) {
	const width, headSize, maxRows = 20, 18, 12
	inner, steps := 20, []int{maxRows, 6, 5, 4, 3, 2, 1}
	if format.MadeAtLoad() { // which has other tiles for a step that takes two, and whole blocks beside partial ones
		inner, steps = inner+device.QuantizedBlock, append(steps, 7, 11)
	}
	dev, err := open(set, 1)
	if err != nil {
		return nil, err
	}
	p := &probe{device: dev, format: format, random: rand.New(rand.NewPCG(1, 2))}
	defer func() { err = errors.Join(err, p.close()) }()

	table := p.floats(device.MatrixShape{Rows: maxRows, Columns: width, DType: format.DType})
	toQKV := device.Linear{Weight: p.matrix(4*headSize, width, false), Activation: device.GELUTanh}
	up := device.Linear{Weight: p.matrix(2*inner, 2*headSize, true), Activation: device.SiLU}
	down := device.Linear{Weight: p.matrix(width, inner, false), Bias: p.vector(width), Activation: device.ReLU}
	norm := device.Norm{Centered: true, Weight: p.vector(width), Epsilon: 1e-5}
	headNorm := device.HeadNorm{HeadSize: headSize, Weight: p.vector(3 * headSize), Epsilon: 1e-5}
	attention := device.Attention{Rotary: device.Rotary{Frequencies: p.vector(headSize / 2)}, Scale: 0.25}
	x, qkv := p.buffer(maxRows, width), p.buffer(maxRows, 4*headSize)
	attended, gated := p.buffer(maxRows, 2*headSize), p.buffer(maxRows, inner)
	kv, kvErr := dev.NewKVCache(device.KVShape{
		Layers: device.FullLayers(1, 1, headSize), Blocks: 4, BlockSize: 16, DType: format.DType, Float8: format.Code == device.E4M3,
	})
	p.keep(kv, kvErr)
	q, queueErr := dev.NewQueue()
	p.keep(q, queueErr)
	if p.err != nil {
		return nil, p.err
	}

	tokens, start := []int32{3, 1, 4, 11, 5, 9, 2, 6, 0, 8, 7, 10}, 0
	for _, rows := range steps {
		q.Begin(kv, []device.Sequence{{Tokens: tokens[:rows], Start: start, Blocks: []device.BlockID{2, 0, 1, 3}}})
		q.Embed(x, table)
		q.Norm(x, x, norm)
		q.Linear(qkv, x, toQKV)
		q.NormHeads(qkv, headNorm)
		q.StoreKV(qkv, attention)
		q.Attend(attended, qkv, attention)
		q.Linear(gated, attended, up)
		q.AddLinear(x, gated, down)
		result := make([]float32, rows*width)
		if err := q.Read(result, x); err != nil {
			return nil, err
		}
		outputs, start = append(outputs, result...), start+rows
	}
	outputs = slices.Concat(outputs, p.runLatent(q), p.runRecurrent(q))
	return outputs, p.err
}

// A probe makes random operands, and keeps the first error.
type probe struct {
	device  device.Device
	format  device.MatrixShape // of every matrix, but for its size
	random  *rand.Rand
	handles []io.Closer
	err     error
}

func (p *probe) keep(handle io.Closer, err error) {
	if err == nil {
		p.handles = append(p.handles, handle)
	} else if p.err == nil {
		p.err = err
	}
}

func (p *probe) matrix(rows, columns int, gated bool) device.Matrix {
	shape := p.format
	shape.Rows, shape.Columns, shape.Gated = rows, columns, gated
	if !shape.Prequantized() {
		return p.floats(shape)
	}
	codes := make([]byte, shape.Code.Bytes(rows*columns))
	for i := range codes {
		codes[i] = byte(p.random.IntN(0x7f) | p.random.IntN(2)<<7) // no NaN
	}
	m, err := p.device.NewMatrix(shape)
	p.keep(m, err)
	if p.err == nil {
		p.err = m.WriteCodes(0, device.QuantizedRows{Codes: codes, Scales: slices.Repeat([]float32{0.375}, rows*shape.Groups()), Factor: 0.03})
	}
	return m
}

func (p *probe) floats(shape device.MatrixShape) device.Matrix {
	m, err := p.device.NewMatrix(shape)
	p.keep(m, err)
	for first := 0; p.err == nil && first < shape.AllRows(); first += shape.Rows {
		data, _ := binary.Append(nil, binary.LittleEndian, p.noise(shape.Rows*shape.Columns)) // which takes any []float32
		p.err = m.WriteRows(first, data, device.Float32)
	}
	return m
}

func (p *probe) noise(count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = p.random.Float32() - 0.5
	}
	return values
}

func (p *probe) vector(length int) device.Vector {
	values := make([]float32, length)
	for i := range values {
		values[i] = p.random.Float32() + 0.5
	}
	v, err := p.device.NewVector(values)
	p.keep(v, err)
	return v
}

func (p *probe) buffer(rows, width int) device.Buffer {
	b, err := p.device.NewBuffer(rows, width)
	p.keep(b, err)
	return b
}

func (p *probe) close() error {
	var errs []error
	for _, handle := range p.handles {
		errs = append(errs, handle.Close())
	}
	return errors.Join(append(errs, p.device.Close())...)
}

package cpu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"

	"github.com/baton-serving/baton/internal/device"
)

// checkAgainstPlain guards against a compiler or a processor that the kernels
// never met. It takes a few milliseconds.
func checkAgainstPlain(set kernelSet) error {
	for name, format := range map[string]device.MatrixShape{
		"bfloat16": {DType: device.BFloat16}, "float16": {DType: device.Float16}, "float32": {DType: device.Float32},
		"int8": {DType: device.BFloat16, Int8: true},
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
	const width, headSize, inner, maxRows = 20, 18, 20, 12
	dev, err := open(set, 1)
	if err != nil {
		return nil, err
	}
	p := &probe{device: dev, format: format, random: rand.New(rand.NewPCG(1, 2))}
	defer func() { err = errors.Join(err, p.close()) }()

	table := p.matrix(maxRows, width, false)
	toQKV := device.Linear{Weight: p.matrix(4*headSize, width, false), Activation: device.GELUTanh}
	up := device.Linear{Weight: p.matrix(2*inner, 2*headSize, true), Activation: device.SiLU}
	down := device.Linear{Weight: p.matrix(width, inner, false), Bias: p.vector(width), Activation: device.ReLU}
	norm := device.Norm{Centered: true, Weight: p.vector(width), Epsilon: 1e-5}
	headNorm := device.HeadNorm{HeadSize: headSize, Weight: p.vector(3 * headSize), Epsilon: 1e-5}
	frequencies := p.vector(headSize / 2)
	x, qkv := p.buffer(maxRows, width), p.buffer(maxRows, 4*headSize)
	attended, gated := p.buffer(maxRows, 2*headSize), p.buffer(maxRows, inner)
	kv, kvErr := dev.NewKVCache(device.KVShape{Layers: 1, Blocks: 3, BlockSize: 16, Heads: 1, HeadSize: headSize, DType: format.DType})
	p.keep(kv, kvErr)
	q, queueErr := dev.NewQueue()
	p.keep(q, queueErr)
	if p.err != nil {
		return nil, p.err
	}

	tokens, start := []int32{3, 1, 4, 11, 5, 9, 2, 6, 0, 8, 7, 10}, 0
	for _, rows := range []int{maxRows, 6, 5, 4, 3, 2, 1} {
		q.Begin(kv, []device.Sequence{{Tokens: tokens[:rows], Start: start, Blocks: []device.BlockID{2, 0, 1}}})
		q.Embed(x, table)
		q.Norm(x, x, norm)
		q.Linear(qkv, x, toQKV)
		q.NormHeads(qkv, headNorm)
		q.StoreKV(0, qkv, frequencies)
		q.Attend(0, attended, qkv, 0.25)
		q.Linear(gated, attended, up)
		q.AddLinear(x, gated, down)
		result := make([]float32, rows*width)
		if err := q.Read(result, x); err != nil {
			return nil, err
		}
		outputs, start = append(outputs, result...), start+rows
	}
	return outputs, nil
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
	var data []byte
	for range rows * columns {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(p.random.Float32()-0.5))
	}
	m, err := p.device.NewMatrix(device.MatrixShape{Rows: rows, Columns: columns, DType: p.format.DType, Int8: p.format.Int8, Gated: gated})
	p.keep(m, err)
	if p.err == nil {
		p.err = m.WriteRows(0, data, device.Float32)
	}
	return m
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

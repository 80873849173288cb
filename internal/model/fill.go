package model

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model/checkpoint"
)

// A fill is rows of one saved matrix, and the place where they belong.
type fill struct {
	*weight
	index int // in the weight's stack
	// taken is all of the rows, if they are saved transposed.
	taken device.Run
	// separates puts the even ones of those rows before the odd ones, and transposes makes them the columns.
	separates, transposes bool
	matrix                device.Matrix
	firstRow              int
	// before, if set, may refuse the fill.
	before func() error
}

// size is that of what the fill writes.
func (f fill) size() (rows, columns int) {
	if f.transposes {
		return f.columns, f.taken.Count
	}
	return f.taken.Count, f.columns
}

// pickRows returns fills for runs of the rows of whole fills, which are counted one after another.
func pickRows(fills []fill, runs []device.Run) (picked []fill) {
	for _, run := range runs {
		for _, f := range fills {
			f.taken = f.taken.Overlap(run)
			if f.taken.Count > 0 {
				picked = append(picked, f)
			}
			run.First -= f.rows
		}
	}
	return picked
}

// A piece is a run of a matrix's rows. It is small enough to stay in the processor's cache
// from reading to packing, unless the matrix is transposed and so must be read whole.
type piece struct {
	*fill
	first, count int
	// hashes has an entry for each read that the piece takes.
	hashes []contentHash
}

// readBytes is about the size of a read. Fingerprints depend on it, so only tests change it.
var readBytes = 256 << 10

// linesPerRead is the number of saved lines of that length that are read and hashed at once.
func (f *fill) linesPerRead(length int) int {
	const multiple = 16
	return max(readBytes/f.bytes(length)/multiple, 1) * multiple
}

// fillAll copies saved matrices to the device, several pieces at a time, and adds them to the fingerprint.
func fillAll(from source, fills []fill, digest io.Writer) error {
	const maxWorkers = 8
	var pieces []piece
	for i := range fills {
		f := &fills[i]
		rows := f.linesPerRead(f.columns)
		if f.transposed || f.transposes {
			rows = f.rows
		}
		for first := f.taken.First; first < f.taken.End(); first += rows {
			pieces = append(pieces, piece{fill: f, first: first, count: min(rows, f.taken.End()-first)})
		}
	}

	var group errgroup.Group
	var taken atomic.Int64
	for range min(runtime.GOMAXPROCS(0), maxWorkers) {
		group.Go(func() error {
			defer taken.Store(int64(len(pieces))) // an error stops the other workers
			reader := pieceReader{source: from}
			for i := int(taken.Add(1) - 1); i < len(pieces); i = int(taken.Add(1) - 1) {
				if err := reader.copy(&pieces[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var hashes []contentHash
	for _, p := range pieces {
		hashes = append(hashes, p.hashes...)
	}
	return from.identify(hashes, digest)
}

// A pieceReader copies one piece at a time, and uses its room again for the next.
type pieceReader struct {
	source
	saved, turned []byte
}

func (r *pieceReader) copy(p *piece) error {
	if p.first == p.taken.First && p.before != nil {
		if err := p.before(); err != nil {
			return err
		}
	}
	var rows device.QuantizedRows
	var err error
	rows.Codes, err = r.readRows(p)
	if err == nil && p.scheme != nil {
		err = r.readScales(p, &rows)
	}
	if err == nil {
		err = p.write(rows)
	}
	if err != nil {
		return fmt.Errorf("tensor %s: %w", p.values.name, err)
	}
	return nil
}

func (r *pieceReader) readInto(p *piece, t tensor, offset int, data []byte) error {
	hash, err := r.read(t, int64(offset), data)
	p.hashes = append(p.hashes, hash)
	return err
}

// readRows returns the piece's floats or codes, row after row.
func (r *pieceReader) readRows(p *piece) ([]byte, error) {
	size, offset, step := p.bytes(p.count*p.columns), p.bytes((p.index*p.rows+p.first)*p.columns), p.bytes(p.count*p.columns)
	if p.transposed {
		step = p.linesPerRead(p.rows) * p.bytes(p.rows)
	}
	r.saved = slices.Grow(r.saved[:0], size)[:size]
	for done := 0; done < size; done += step {
		if err := r.readInto(p, p.values, offset+done, r.saved[done:min(done+step, size)]); err != nil {
			return nil, err
		}
	}
	if p.values.dtype == checkpoint.F8E4M3 && (bytes.IndexByte(r.saved, 0x7f) >= 0 || bytes.IndexByte(r.saved, 0xff) >= 0) {
		return nil, errors.New("it holds NaN")
	}
	if !p.transposed {
		return r.saved, nil
	}
	r.turned = slices.Grow(r.turned[:0], size)[:size]
	transpose(r.turned, r.saved, p.rows, p.bytes(1))
	return r.turned, nil
}

// readScales gives each of the piece's rows its scales, and all of them their factor.
func (r *pieceReader) readScales(p *piece, rows *device.QuantizedRows) error {
	groups, shared := p.groups(), p.scaleRows()
	first, end := p.first/shared, divideUp(p.first+p.count, shared)
	scales, err := r.readFinite(p, p.scales, (p.index*divideUp(p.rows, shared)+first)*groups, (end-first)*groups)
	if err != nil {
		return err
	}
	if p.transposed {
		transpose(scales, slices.Clone(scales), end, 1)
	}
	rows.Scales, rows.Factor = make([]float32, 0, p.count*groups), 1
	for row := range p.count {
		rows.Scales = append(rows.Scales, scales[((p.first+row)/shared-first)*groups:][:groups]...)
	}
	if p.scheme.factor == "" {
		return nil
	}
	factor, err := r.readFinite(p, p.factor, p.index, 1)
	if err != nil {
		return err
	}
	rows.Factor = factor[0]
	if p.scheme.factorDivides {
		rows.Factor = 1 / factor[0]
	}
	if !isFinite(rows.Factor) {
		return fmt.Errorf("%s cannot be %g", p.factor.name, factor[0])
	}
	return nil
}

func (r *pieceReader) readFinite(p *piece, t tensor, first, count int) ([]float32, error) {
	data := make([]byte, count*t.dtype.Size())
	if err := r.readInto(p, t, first*t.dtype.Size(), data); err != nil {
		return nil, err
	}
	values := t.decode(data)
	if slices.ContainsFunc(values, func(x float32) bool { return !isFinite(x) }) {
		return nil, fmt.Errorf("%s has a scale that is not finite", t.name)
	}
	return values, nil
}

// write takes the piece's rows in their saved order. Unquantized ones are in rows.Codes.
func (p *piece) write(rows device.QuantizedRows) error {
	first := p.first - p.taken.First
	if !p.separates {
		return p.writeAt(first, rows)
	}
	separate(rows.Codes, len(rows.Codes)/p.count)
	separate(rows.Scales, len(rows.Scales)/p.count)
	codes, scales := len(rows.Codes)/2, len(rows.Scales)/2
	return cmp.Or(
		p.writeAt(first/2, device.QuantizedRows{Codes: rows.Codes[:codes], Scales: rows.Scales[:scales], Factor: rows.Factor}),
		p.writeAt((p.taken.Count+first)/2, device.QuantizedRows{Codes: rows.Codes[codes:], Scales: rows.Scales[scales:], Factor: rows.Factor}))
}

func (p *piece) writeAt(row int, rows device.QuantizedRows) error {
	data, dtype := rows.Codes, deviceTypes[p.values.dtype]
	if p.stored.Prequantized() {
		return p.matrix.WriteCodes(p.firstRow+row, rows)
	}
	if p.scheme != nil {
		saved := device.MatrixShape{Columns: p.columns, Quantization: device.Quantization{Code: p.scheme.code, Group: cmp.Or(p.scheme.group, p.columns)}}
		data, _ = binary.Append(nil, binary.LittleEndian, rows.Values(saved)) // which takes any []float32
		dtype = device.Float32
	}
	if p.transposes {
		transpose(data, slices.Clone(data), p.columns, dtype.Size())
	}
	return p.matrix.WriteRows(p.firstRow+row, data, dtype)
}

// transpose takes src, whose lines have length elements of width entries each, to dst.
func transpose[T any](dst, src []T, length, width int) {
	const tile = 32 // lines, which stay in the cache while their elements are taken
	lines := len(src) / (length * width)
	for first := 0; first < lines; first += tile {
		for i := range length {
			for line := first; line < min(first+tile, lines); line++ {
				for entry := range width {
					dst[(i*lines+line)*width+entry] = src[(line*length+i)*width+entry]
				}
			}
		}
	}
}

// separate moves the even elements, each of width entries, before the odd ones.
func separate[T any](values []T, width int) {
	if len(values) > 0 {
		transpose(values, slices.Clone(values), 2, width)
	}
}

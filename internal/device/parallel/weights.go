package parallel

import (
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// A matrix passes each row that is written to it straight to the ranks that hold the row.
type matrix struct {
	holdings
	shape  device.MatrixShape
	shards []device.Shard
	ranks  []device.Matrix
}

func (p *parallel) NewMatrix(shape device.MatrixShape) (device.Matrix, error) {
	if err := shape.Check(); err != nil {
		return nil, err
	}
	shards, err := shape.Shards(len(p.ranks))
	if err != nil {
		return nil, err
	}
	m := &matrix{shape: shape, shards: shards}
	m.ranks, err = hold(&m.holdings, len(p.ranks), func(rank int) (device.Matrix, error) { return p.ranks[rank].NewMatrix(shards[rank].Shape) })
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *matrix) Shape() device.MatrixShape { return m.shape }

func (m *matrix) WriteRows(first int, data []byte, from device.DType) error {
	count, err := m.shape.CountRows(first, data, from)
	if err != nil {
		return err
	}
	return m.share(device.Run{First: first, Count: count}, func(to device.Matrix, at int, rows device.Run) error {
		return to.WriteRows(at, rowsOf(data, count, rows), from)
	})
}

func (m *matrix) WriteCodes(first int, all device.QuantizedRows) error {
	count, err := m.shape.CountCodes(first, all)
	if err != nil {
		return err
	}
	return m.share(device.Run{First: first, Count: count}, func(to device.Matrix, at int, rows device.Run) error {
		return to.WriteCodes(at, device.QuantizedRows{Codes: rowsOf(all.Codes, count, rows), Scales: rowsOf(all.Scales, count, rows), Factor: all.Factor})
	})
}

// rowsOf returns some of the count rows in values.
func rowsOf[T any](values []T, count int, rows device.Run) []T {
	width := len(values) / count
	return values[rows.First*width : rows.End()*width]
}

// share calls write for each run of a piece that a rank holds. at is the run's place in
// the rank's matrix, and rows its place in the piece.
func (m *matrix) share(piece device.Run, write func(to device.Matrix, at int, rows device.Run) error) error {
	expert := piece.First / m.shape.Rows
	piece.First %= m.shape.Rows
	for rank, shard := range m.shards {
		if expert < shard.Experts.First || expert >= shard.Experts.End() {
			continue
		}
		at := (expert - shard.Experts.First) * shard.Shape.Rows
		for _, held := range shard.Rows {
			if both := held.Overlap(piece); both.Count > 0 {
				if err := write(m.ranks[rank], at+both.First-held.First, device.Run{First: both.First - piece.First, Count: both.Count}); err != nil {
					return fmt.Errorf("rank %d: %w", rank, err)
				}
			}
			at += held.Count
		}
	}
	return nil
}

// heldRows lists a rank's rows of every expert.
func (m *matrix) heldRows(rank int) (runs []device.Run) {
	shard := m.shards[rank]
	for expert := shard.Experts.First; expert < shard.Experts.End(); expert++ {
		for _, rows := range shard.Rows {
			runs = append(runs, device.Run{First: expert*m.shape.Rows + rows.First, Count: rows.Count})
		}
	}
	return runs
}

// A vector stays on the host, because only its use shows which values each rank needs.
type vector struct {
	holdings
	values []float32
	// byUse has the ranks' vectors. The key is whatever decides their values.
	byUse map[any][]device.Vector
}

func (p *parallel) NewVector(values []float32) (device.Vector, error) {
	return &vector{values: slices.Clone(values), byUse: map[any][]device.Vector{}}, nil
}

func (v *vector) Len() int { return len(v.values) }

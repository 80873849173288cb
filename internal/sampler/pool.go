package sampler

import (
	"cmp"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Drawn is the outcome of one draw.
type Drawn struct {
	Result
	// Err is why this row alone has no result, such as a NaN among its logits.
	Err error
}

// Logits are the rows of one step, wherever they are.
type Logits interface {
	// ReadLogits copies one row to dst.
	ReadLogits(row int, dst []float32) error
}

// Pool makes a step's draws on the host. Its length is the most cores that it
// uses. One goroutine at a time may call it.
type Pool []struct {
	sampler Sampler
	logits  []float32
}

// Sample sets drawn[row] for each of the given rows, with a core for every
// rowsPerCore of them. It reads one row at a time, and fails only if a read does.
func (p Pool) Sample(logits Logits, vocabulary int, draws []Input, drawn []Drawn, rows []int, rowsPerCore int) error {
	var shared struct {
		sync.Mutex
		taken  int
		others errgroup.Group
	}
	work := func(core int) error {
		own := &p[core]
		own.logits = slices.Grow(own.logits[:0], vocabulary)[:vocabulary]
		for {
			shared.Lock()
			if shared.taken == len(rows) {
				shared.Unlock()
				return nil
			}
			row := rows[shared.taken]
			shared.taken++
			err := logits.ReadLogits(row, own.logits)
			shared.Unlock()
			if err != nil {
				return err
			}
			drawn[row].Result, drawn[row].Err = own.sampler.Sample(own.logits, draws[row])
		}
	}
	for core := 1; core < min(len(p), len(rows)/rowsPerCore); core++ {
		shared.others.Go(func() error { return work(core) })
	}
	return cmp.Or(work(0), shared.others.Wait())
}

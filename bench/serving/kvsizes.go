package main

import (
	"context"
	"fmt"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/kvconnector"
)

// sizePair is the tensor-parallel sizes of an exporter and an importer.
type sizePair struct{ from, to int }

var sizePairs = []sizePair{{1, 1}, {2, 2}, {1, 2}, {2, 1}}

// unequalSizes compares each transfer between unequal sizes with the faster of those between equal ones.
func (b *bench) unequalSizes(ctx context.Context) (rows []comparison.Row, err error) {
	for _, connector := range []string{kvconnector.ZMQ, kvconnector.SHM} {
		all, err := b.transferEachPair(ctx, connector)
		if err != nil {
			return rows, fmt.Errorf("%s: %w", connector, err)
		}
		var equal []float64
		for i, sizes := range sizePairs {
			if sizes.from == sizes.to && (equal == nil || measure.Median(all[i]["rate"]) > measure.Median(equal)) {
				equal = all[i]["rate"]
			}
		}
		for i, sizes := range sizePairs {
			if sizes.from != sizes.to {
				work := fmt.Sprintf("Unequal sizes: KV transfer by `%s` from size %d to %d", connector, sizes.from, sizes.to)
				rows = append(rows, comparison.Compare(work, "equal sizes", "GB/s", all[i]["rate"], equal, comparison.Target{AtLeast: 0.8}))
			}
		}
	}
	return rows, nil
}

// transferEachPair returns a series for each of sizePairs.
func (b *bench) transferEachPair(ctx context.Context, connector string) ([]series, error) {
	senders, ends := map[int]sender{}, map[int]*kvEnd{}
	for _, ranks := range []int{1, 2} {
		from, err := startSender(ctx, connector, "", ranks)
		if err != nil {
			return nil, err
		}
		defer from.Close()
		to, err := openKVEnd(connector, "", ranks)
		if err != nil {
			return nil, err
		}
		defer to.close()
		senders[ranks], ends[ranks] = from, to
	}
	scratch := make([]byte, transferBytes)
	var sides []side
	for _, sizes := range sizePairs {
		sides = append(sides, func() (figures, error) { return senders[sizes.from].handOver(ends[sizes.to], scratch) })
	}
	return b.alternateWarm(sides...)
}

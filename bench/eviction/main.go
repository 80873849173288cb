// Command eviction replays workloads through the real KV pool, whose policy the tiers share, and
// reports its hits beside those of LRU and of a cache without a bound. It runs no model.
package main

import (
	"container/list"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/kvpool"
)

func main() {
	trace := pflag.String("trace", "", "Mooncake's conversation_trace.jsonl; without it only the generated workloads run")
	dir := pflag.String("out", "dist/bench", "folder for the summary")
	pflag.Parse()
	if err := run(*trace, *dir); err != nil {
		fmt.Fprintln(os.Stderr, "eviction:", err)
		os.Exit(1)
	}
}

func run(tracePath, dir string) error {
	generated := newTable("Generated conversations", summary.Column{Label: "Workload"})
	for _, w := range workloads {
		addRow(&generated, w.name, w.requests(), poolBlocks)
	}
	tables := []summary.Table{generated}
	if tracePath != "" {
		requests, err := readTrace(tracePath)
		if err != nil {
			return err
		}
		trace := newTable("Mooncake's conversation trace", summary.Column{Label: "Cache", Unit: "million tokens"})
		for _, millions := range []float64{0.5, 1, 2, 4, 8, 16, 32} {
			addRow(&trace, millions, requests, int(millions*1e6/traceBlockTokens))
		}
		tables = append(tables, trace)
	}
	result := summary.New("", tables...)
	fmt.Println(result.Markdown())
	return result.Save(dir, "eviction")
}

func newTable(title string, first summary.Column) summary.Table {
	table := summary.Table{Title: title, Columns: []summary.Column{first}}
	for _, label := range []string{"Baton", "LRU", "Unbounded"} {
		table.Columns = append(table.Columns, summary.Column{Label: label, Unit: "% hits", Format: "%.1f"})
	}
	return table
}

func addRow(table *summary.Table, label any, requests []prompt, blocks int) {
	all := 0
	for _, p := range requests {
		all += len(p)
	}
	percent := func(serve func(prompt) int) float64 {
		hits := 0
		for _, p := range requests {
			hits += serve(p)
		}
		return 100 * float64(hits) / float64(all)
	}
	table.Add(label, percent(newPool(blocks)), percent(newLRU(blocks)), percent(newLRU(all)))
}

// newPool serves one prompt at a time as the scheduler does, and returns how many leading blocks it had.
func newPool(blocks int) func(prompt) int {
	pool := kvpool.New(blocks, nil, nil)
	return func(p prompt) int {
		var ids []device.BlockID
		for _, name := range p {
			id, known := pool.Lookup(name)
			if !known {
				break
			}
			ids = append(ids, id)
		}
		hits := len(ids)
		pool.Share(ids)
		for range min(len(p), blocks) - hits {
			ids = append(ids, pool.Take())
		}
		for i := hits; i < len(ids); i++ {
			pool.Publish(ids[i], blockname.Block{Prefix: p[i]}, blockname.Origin{})
		}
		pool.Release(ids...)
		return hits
	}
}

// newLRU evicts a prompt's end before its start too.
func newLRU(blocks int) func(prompt) int {
	order, places := list.New(), map[blockname.Name]*list.Element{}
	return func(p prompt) (hits int) {
		for hits < len(p) && places[p[hits]] != nil {
			hits++
		}
		for i := len(p) - 1; i >= 0; i-- {
			if place := places[p[i]]; place != nil {
				order.MoveToBack(place)
			} else {
				places[p[i]] = order.PushBack(p[i])
			}
		}
		for order.Len() > blocks {
			delete(places, order.Remove(order.Front()).(blockname.Name))
		}
		return hits
	}
}

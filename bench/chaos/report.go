package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/baton-serving/baton/bench/internal/summary"
)

const (
	// formatVersion rises when a key of the report changes its meaning or goes away.
	formatVersion = 1
	shownProblems = 20
)

type report struct {
	FormatVersion int      `json:"format_version"`
	Seed          uint64   `json:"seed"`
	Keyless       bool     `json:"keyless"`
	Passed        bool     `json:"passed"`
	Problems      []string `json:"problems"`
	// Began is what the times of faults and requests count from.
	Began    time.Time    `json:"began"`
	Seconds  float64      `json:"seconds"`
	Requests verdicts     `json:"requests"`
	Counters counters     `json:"counters"`
	Disks    diskFaults   `json:"disks"`
	Idle     []idleServer `json:"idle"`
	// Faults are in order of their start.
	Faults []fault `json:"faults"`
}

// totals are the figures that are published.
func (r *report) totals() []summary.Table {
	v := r.Requests
	requests := summary.Table{Columns: []summary.Column{
		{Label: "Seed"}, {Label: "Duration", Unit: "min", Format: "%.0f"}, {Label: "Faults"}, {Label: "Requests"},
		{Label: "Wrong"}, {Label: "Hung"}, {Label: "Failed"}, {Label: "Streams resumed"}, {Label: "Checks that failed"},
	}}
	requests.Add(r.Seed, r.Seconds/60, len(r.Faults), v.Sent, v.Wrong, v.Hung, v.Failed, r.Counters.Resumed, len(r.Problems))
	excused := summary.Table{Title: "Requests that were allowed to fail, by cause", Columns: []summary.Column{
		{Label: "Proxy killed or draining"}, {Label: "No capable worker"}, {Label: "Quarantined"},
	}}
	excused.Add(v.Excused[proxyKilled]+v.Excused[proxyDrained], v.Excused[noWorker], v.Excused[threeKills])
	growth := summary.Table{Title: "The most that any idle process held after the faults, above what it held before", Columns: []summary.Column{
		{Label: "Goroutines"}, {Label: "File descriptors"},
	}}
	var goroutines, descriptors int
	for _, s := range r.Idle {
		goroutines, descriptors = max(goroutines, s.After.Goroutines-s.Before.Goroutines), max(descriptors, s.After.Descriptors-s.Before.Descriptors)
	}
	growth.Add(goroutines, descriptors)
	reused := summary.Table{Title: "Reused KV, and faults of the disks", Columns: []summary.Column{
		{Label: "From host memory", Unit: "tokens"}, {Label: "From disk", Unit: "tokens"}, {Label: "From peers", Unit: "tokens"},
		{Label: "Files damaged"}, {Label: "Damaged blocks found"}, {Label: "Times a disk was full"},
	}}
	reused.Add(r.Counters.FromHost, r.Counters.FromDisk, r.Counters.FromPeers, r.Disks.FilesDamaged, r.Counters.DamagedBlocks, r.Disks.TimesFull)
	return []summary.Table{requests, excused, reused, growth}
}

func (r *report) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	if !r.Passed {
		r.printFaultLog(table)
	}
	v, c := r.Requests, r.Counters
	fmt.Fprintf(table, "Requests: %d sent, %d right (%d at a limit), %d hung up on, %d excused; %d wrong, %d hung, %d failed. The longest took %.1f s.\n",
		v.Sent, v.Right, v.AtLimits, v.Left, v.excused(), v.Wrong, v.Hung, v.Failed, v.Longest.Seconds())
	for _, why := range slices.Sorted(maps.Keys(v.Excused)) {
		fmt.Fprintf(table, "  %d excused: %s\n", v.Excused[why], why)
	}
	fmt.Fprintf(table, "KV: %d of %d attempts were hand-offs, of %d tokens; %d MiB by zmq and %d MiB by shm.\n",
		c.HandOffs, c.Attempts, c.TokensMoved, c.ZMQBytes>>20, c.SHMBytes>>20)
	for _, ranks := range slices.Sorted(maps.Keys(c.TransfersBySize)) {
		fmt.Fprintf(table, "  %d sent or received at tensor-parallel size %d\n", c.TransfersBySize[ranks], ranks)
	}
	fmt.Fprintf(table, "Reuse: %d tokens from host memory, %d from disk and %d from peers.\n", c.FromHost, c.FromDisk, c.FromPeers)
	fmt.Fprintf(table, "Disks: %d files damaged and %d damaged blocks found; full %d times, with %d errors.\n",
		r.Disks.FilesDamaged, c.DamagedBlocks, r.Disks.TimesFull, c.DiskErrors)
	fmt.Fprintf(table, "Recovery: %d resumed, %d moved by a drain, %d transfers recomputed, %d preemptions, %d stalled readers.\n",
		c.Resumed, c.Moved, c.Recomputed, c.Preemptions, v.Stalled)
	fmt.Fprintf(table, "Speculation: %d draft tokens accepted and %d rejected.\n", c.DraftsAccepted, c.DraftsRejected)
	fmt.Fprintf(table, "Faults: %d, of which %d began during another. Hit work, of all:\n", len(r.Faults), overlapping(r.Faults))
	r.printKinds(table)
	fmt.Fprintln(table, "\nIdle, before and after\tFaults outlived\tRanks\tGoroutines\tDescriptors\tHeap MiB\tPrivate MiB")
	for _, s := range r.Idle {
		fmt.Fprintf(table, "%s\t%d\t%d %d\t%d %d\t%d %d\t%d %d\t%d %d\n", s.Name, s.Outlived, s.Before.Ranks, s.After.Ranks, s.Before.Goroutines, s.After.Goroutines,
			s.Before.Descriptors, s.After.Descriptors, s.Before.HeapMiB, s.After.HeapMiB, s.Before.PrivateMiB, s.After.PrivateMiB)
	}
	fmt.Fprintln(table)
	for _, problem := range r.Problems[:min(len(r.Problems), shownProblems)] {
		fmt.Fprintln(table, "Problem:", problem)
	}
	verdict := "PASSED"
	if !r.Passed {
		verdict = fmt.Sprintf("FAILED with %d problems", len(r.Problems))
	}
	fmt.Fprintf(table, "%s in %.0f s, seed %d.\n", verdict, r.Seconds, r.Seed)
}

func (r *report) printKinds(table io.Writer) {
	const perLine = 4
	for line := range slices.Chunk(kinds(r.Keyless), perLine) {
		for _, k := range line {
			all := slices.DeleteFunc(slices.Clone(r.Faults), func(f fault) bool { return f.Kind != k })
			hits := slices.DeleteFunc(slices.Clone(all), func(f fault) bool { return !f.Hit })
			fmt.Fprintf(table, "  %s %d/%d\t", k, len(hits), len(all))
		}
		fmt.Fprintln(table)
	}
}

func (r *report) printFaultLog(table io.Writer) {
	fmt.Fprintln(table, "Clock\tFrom\tTo\tFault\tOf\tHit work")
	for _, f := range r.Faults {
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%s\t%s\t%v\n", r.Began.Add(f.Start).Format("15:04:05.000"),
			f.Start.Seconds(), f.End.Seconds(), f.Kind, strings.Join(f.Targets, " "), f.Hit)
	}
	fmt.Fprintln(table)
}

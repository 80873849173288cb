package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// WriteText writes the report for people.
func (r Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Baton %s on %s\n\n", r.Version, r.Platform)
	for _, check := range r.Checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", check.Name, check.Status, check.Detail)
		if check.Advice != "" {
			fmt.Fprintf(table, "\t\t-> %s\n", check.Advice)
		}
	}
	if len(r.GPUs) > 0 {
		fmt.Fprint(table, "\nGPU\tCUDA\tname\tcapability\tmemory\tin use\tUUID\tnotes\n")
		for _, gpu := range r.GPUs {
			gpu.writeRow(table)
		}
	}
	if len(r.Links) > 0 {
		fmt.Fprint(table, "\nbetween GPUs\tNVLinks\tPCIe crosses\tpeer access\n")
		writeLinks(table, r.Links)
	}
	if r.Device == "cuda" {
		fmt.Fprint(table, "\nWorkers can run on a GPU here.\n")
	} else {
		fmt.Fprint(table, "\nThere is no usable GPU here, so workers run on the CPU.\n")
	}
	return table.Flush()
}

func (g GPU) writeRow(table io.Writer) {
	index, ordinal, memory, used := "-", "hidden", "-", "-"
	if g.Index != nil {
		index = strconv.Itoa(*g.Index)
	}
	if g.Ordinal != nil {
		ordinal = strconv.Itoa(*g.Ordinal)
	}
	if g.MemoryBytes > 0 {
		memory = humanize.IBytes(g.MemoryBytes)
	}
	if g.MemoryUsedBytes != nil {
		used = humanize.IBytes(*g.MemoryUsedBytes)
	}
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", index, ordinal, cmp.Or(g.Name, "-"), cmp.Or(g.Capability, "-"),
		memory, used, cmp.Or(g.UUID, "-"), cmp.Or(g.Fault, strings.Join(g.Notes, "; "), "-"))
}

// writeLinks gives one row to all the pairs that are linked alike: eight GPUs make 28 pairs.
func writeLinks(table io.Writer, links []Link) {
	var kinds []string
	pairs := map[string][]string{}
	for _, link := range links {
		kind := fmt.Sprintf("%d\t%s\t%s", link.NVLinks, cmp.Or(link.PCIe, "unknown"), map[bool]string{true: "yes", false: "no"}[link.PeerAccess])
		if pairs[kind] == nil {
			kinds = append(kinds, kind)
		}
		pairs[kind] = append(pairs[kind], fmt.Sprintf("%d-%d", link.From, link.To))
	}
	for _, kind := range kinds {
		for row := range slices.Chunk(pairs[kind], 8) {
			fmt.Fprintf(table, "%s\t%s\n", strings.Join(row, " "), kind)
		}
	}
}

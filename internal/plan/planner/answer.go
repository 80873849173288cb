package planner

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
	"github.com/baton-serving/baton/internal/plan/simulate"
)

const formatVersion = 1

// Answer is the ranking.
type Answer struct {
	FormatVersion int    `json:"format_version"`
	Model         string `json:"model"`
	Hardware      string `json:"hardware"`
	// Estimated says that the costs come from a data sheet.
	Estimated bool   `json:"estimated"`
	Requests  int    `json:"requests"`
	Targets   string `json:"goodput_targets"`
	// RankedBy is the key of Entry that the order follows.
	RankedBy string    `json:"ranked_by"`
	Layouts  []Entry   `json:"layouts"`
	Why      []string  `json:"why"`
	Commands []Command `json:"commands"`
	Notes    []string  `json:"notes"`

	// EnoughConversations is set if the run was too short for its highest rate to be trusted.
	EnoughConversations int `json:"enough_conversations,omitempty"`

	searched   bool
	attainment float64
	devices    int
	// idle is a run on idleWorker.
	idle       measure.Summary
	idleWorker string
}

// Entry is one layout at the load asked for, or at the highest that it can take.
type Entry struct {
	Layout layout.Layout `json:"layout"`
	// MaxRate is 0 if no rate passed, or none was searched for. Unbounded says that none failed.
	MaxRate    float64 `json:"max_request_rate"`
	Unbounded  bool    `json:"max_request_rate_is_lower_bound"`
	Attainment float64 `json:"attainment"`
	Goodput    float64 `json:"request_goodput"`
	Failed     int     `json:"failed"`
	// Misses is the target that is missed most: just above MaxRate, if there is one.
	Misses string `json:"misses"`
	// MemoryLimited says that a KV pool was too small in the run in which it is missed.
	MemoryLimited bool   `json:"memory_limited"`
	TTFT          Spread `json:"ttft_ms"`
	TPOT          Spread `json:"tpot_ms"`
	ITL           Spread `json:"itl_ms"`
	E2E           Spread `json:"e2el_ms"`
	simulate.Usage

	// tier is shared by the layouts that are level with each other.
	tier int
}

// Spread is a latency's middle and its tail.
type Spread struct {
	Median float64 `json:"median"`
	P99    float64 `json:"p99"`
}

func (s Spread) String() string { return measure.Brief(s.Median) + " / " + measure.Brief(s.P99) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func newAnswer(q Question, h costmodel.Hardware, idle measure.Summary) Answer {
	a := Answer{
		FormatVersion: formatVersion, Model: h.Model, Hardware: h.Description, Estimated: h.Estimated, devices: q.Devices, idleWorker: "an idle worker",
		Requests: q.Workload.Requests(), RankedBy: "attainment", Notes: append([]string{}, q.Workload.Notes...), searched: q.searches(), attainment: q.Attainment, idle: idle,
	}
	if h.Ranks > 1 {
		a.idleWorker += fmt.Sprintf(" of size %d", h.Ranks)
	}
	if link := h.LinkBytesPerSecond; link > 0 && h.Estimated {
		a.Notes = append(a.Notes, fmt.Sprintf("KV is taken to move at %.0f Gbit/s between any two GPUs; --link-gbps gives the speed of a link between hosts", link*8/1e9))
	}
	if a.searched {
		a.RankedBy = "max_request_rate"
	}
	return a
}

func newEntry(l layout.Layout, t trial) Entry {
	s := t.summary
	spread := func(sample measure.Sample) Spread { return Spread{sample.Median(), sample.Percentile(99)} }
	return Entry{
		Layout: l, Attainment: s.Attainment(), Goodput: s.PerSecond(s.Good), Failed: s.Failed,
		TTFT: spread(s.TTFT), TPOT: spread(s.TPOT), ITL: spread(s.ITL), E2E: spread(s.E2E), Usage: t.usage,
	}
}

// best returns the first layout that is split, or the first that is not.
func (a Answer) best(split bool) (Entry, bool) {
	if i := slices.IndexFunc(a.Layouts, func(e Entry) bool { return e.Layout.Split() == split }); i >= 0 {
		return a.Layouts[i], true
	}
	return Entry{}, false
}

// Leaders returns the best few layouts, and the best of the other kind.
func (a Answer) Leaders() (layouts []layout.Layout) {
	const few = 3
	rival, _ := a.best(!a.Layouts[0].Layout.Split())
	for i, e := range a.Layouts {
		if i < few || e.Layout == rival.Layout {
			layouts = append(layouts, e.Layout)
		}
	}
	return layouts
}

// WriteText prints the ranking for a terminal.
func (a Answer) WriteText(to io.Writer) error {
	var text strings.Builder
	source := "Costs were measured by calibration."
	if a.Estimated {
		source = "ESTIMATE: costs are worked out from the data sheet, and nothing was measured."
	}
	fmt.Fprintf(&text, "%s on %s\n%s\n%d requests, with the targets %s. Latencies are median / p99, in ms.\n\n", a.Model, a.Hardware, source, a.Requests, a.Targets)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	heading := "goodput/s"
	if a.searched {
		heading = "max rate/s"
	}
	fmt.Fprintf(table, "layout\t%s\tgood\tfirst token\tper token\tinter-token\tbusy\treused\tmisses\n", heading)
	for _, e := range a.Layouts {
		rate, busy := e.Goodput, percent(e.DecodeBusy)
		if a.searched {
			rate = e.MaxRate
		}
		if e.Layout.Split() {
			busy = "P " + percent(e.PrefillBusy) + ", D " + busy
		}
		if e.MemoryLimited {
			e.Misses += " (memory)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", e.Layout, measure.Brief(rate), percent(e.Attainment), e.TTFT, e.TPOT, e.ITL, busy, percent(e.HitRate), e.Misses)
	}
	_ = table.Flush() // it writes to memory
	fmt.Fprintf(&text, "\n%s\n", strings.Join(a.Why, "\n"))
	for _, command := range a.Commands {
		fmt.Fprintf(&text, "To start %s: %s\n", command.Starts, command.Line)
	}
	if slices.ContainsFunc(a.Commands, func(c Command) bool { return strings.HasPrefix(c.Line, "baton serve ") }) {
		fmt.Fprintln(&text, "Also start baton proxy. Give each worker --proxy, a --port of its own, and any GPUs of its own in CUDA_VISIBLE_DEVICES.")
	}
	for _, note := range a.Notes {
		fmt.Fprintln(&text, "note:", note)
	}
	_, err := io.WriteString(to, text.String())
	return err
}

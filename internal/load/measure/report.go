package measure

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// FormatVersion rises when a result's key changes its meaning or goes away.
const FormatVersion = 1

// Latency is one of a run's four samples.
type Latency struct {
	// Key is its name in JSON.
	Key, Title string
	Sample
}

// Latencies lists the samples.
func (s Summary) Latencies() []Latency {
	return []Latency{
		{"ttft", "Time to first token", s.TTFT},
		{"tpot", "Time per output token", s.TPOT},
		{"itl", "Inter-token latency", s.ITL},
		{"e2el", "End to end", s.E2E},
	}
}

// Brief writes three digits, or more in place of an exponent.
func Brief(number float64) string {
	if number >= 99.95 {
		return fmt.Sprintf("%.0f", number)
	}
	return fmt.Sprintf("%.3g", number)
}

func percentName(percent float64) string { return "p" + strconv.FormatFloat(percent, 'f', -1, 64) }

// Keys returns the figures under the keys of `vllm bench serve`'s result file.
func (s Summary) Keys(percents []float64) map[string]any {
	peakTokens, peakRequests := s.peaks()
	keys := map[string]any{
		"format_version": FormatVersion, "duration": s.Duration.Seconds(), "completed": s.Completed, "failed": s.Failed,
		"total_input_tokens": s.PromptTokens, "total_cached_tokens": s.CachedTokens, "total_output_tokens": s.OutputTokens,
		"request_throughput": s.PerSecond(s.Completed), "request_goodput": nil, "attainment": nil,
		"output_throughput": s.PerSecond(s.OutputTokens), "total_token_throughput": s.PerSecond(s.PromptTokens + s.OutputTokens),
		"max_output_tokens_per_s": peakTokens, "max_concurrent_requests": peakRequests,
		"max_send_lag_ms": Milliseconds(s.maxLag()), "failures": s.failures(),
	}
	if s.Targets != (Targets{}) {
		keys["request_goodput"], keys["attainment"], keys["goodput_targets"] = s.PerSecond(s.Good), s.Attainment(), s.Targets.String()
	}
	for _, l := range s.Latencies() {
		suffix := "_" + l.Key + "_ms"
		keys["mean"+suffix], keys["median"+suffix], keys["std"+suffix], keys["max"+suffix] = l.Mean(), l.Median(), l.Deviation(), l.Percentile(100)
		for _, percent := range percents {
			keys[percentName(percent)+suffix] = l.Percentile(percent)
		}
	}
	return keys
}

// DetailedKeys returns a list for each key, with an entry for each request. Times are in seconds.
func (s Summary) DetailedKeys() map[string]any {
	each := func(field func(Outcome) any) []any {
		values := make([]any, len(s.Outcomes))
		for i, o := range s.Outcomes {
			values[i] = field(o)
		}
		return values
	}
	return map[string]any{
		"input_lens":      each(func(o Outcome) any { return o.PromptTokens }),
		"output_lens":     each(func(o Outcome) any { return o.OutputTokens }),
		"start_times":     each(func(o Outcome) any { return o.Start.Seconds() }),
		"ttfts":           each(func(o Outcome) any { return o.TTFT.Seconds() }),
		"generated_texts": each(func(o Outcome) any { return o.Text }),
		"errors":          each(func(o Outcome) any { return o.Err }),
		"itls": each(func(o Outcome) any {
			gaps := make([]float64, len(o.Gaps))
			for i, gap := range o.Gaps {
				gaps[i] = gap.Seconds()
			}
			return gaps
		}),
	}
}

func (s Summary) maxLag() (lag time.Duration) {
	for _, o := range s.Outcomes {
		lag = max(lag, o.Lag)
	}
	return lag
}

// failures counts the requests that failed, by cause.
func (s Summary) failures() map[string]int {
	counts := map[string]int{}
	for _, o := range s.Outcomes {
		if o.Err != "" {
			counts[o.Err]++
		}
	}
	return counts
}

// WriteTable prints the figures for a terminal.
func (s Summary) WriteTable(to io.Writer, percents []float64) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Requests    %d completed, %d failed, in %.2f s\n", s.Completed, s.Failed, s.Duration.Seconds())
	fmt.Fprintf(&text, "Tokens      %d in (%d cached), %d out\n", s.PromptTokens, s.CachedTokens, s.OutputTokens)
	fmt.Fprintf(&text, "Throughput  %.2f requests/s, %.1f output tokens/s, %.1f tokens/s in all\n",
		s.PerSecond(s.Completed), s.PerSecond(s.OutputTokens), s.PerSecond(s.PromptTokens+s.OutputTokens))
	if s.Targets != (Targets{}) {
		fmt.Fprintf(&text, "Goodput     %.2f requests/s; %.1f%% of requests met %s\n", s.PerSecond(s.Good), 100*s.Attainment(), s.Targets)
	}
	fmt.Fprintf(&text, "Send lag    %.1f ms at most, counted in the latencies\n\n", Milliseconds(s.maxLag()))

	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%-21s\tmean\tmedian\t", "Milliseconds")
	for _, percent := range percents {
		fmt.Fprintf(table, "%s\t", percentName(percent))
	}
	fmt.Fprintln(table, "max\t")
	for _, l := range s.Latencies() {
		fmt.Fprintf(table, "%-21s\t%.2f\t", l.Title, l.Mean())
		for _, percent := range slices.Concat([]float64{50}, percents, []float64{100}) {
			fmt.Fprintf(table, "%.2f\t", l.Percentile(percent))
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // it writes to memory
	s.writeFailures(&text)
	_, err := io.WriteString(to, text.String())
	return err
}

func (s Summary) writeFailures(to io.Writer) {
	const mostShown = 5
	counts := s.failures()
	causes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	if len(causes) > 0 {
		fmt.Fprintln(to, "\nFailures")
	}
	for _, cause := range causes[:min(len(causes), mostShown)] {
		fmt.Fprintf(to, "%6d  %q\n", counts[cause], cause) // quoted, as it holds a server's text
	}
	if len(causes) > mostShown {
		fmt.Fprintf(to, "        and %d other causes\n", len(causes)-mostShown)
	}
}

package measure

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Targets are the latencies that a good request stays within. Zero is no limit.
type Targets struct {
	TTFT time.Duration `json:"ttft_ns,omitempty"`
	TPOT time.Duration `json:"tpot_ns,omitempty"`
	E2E  time.Duration `json:"e2e_ns,omitempty"`
	// ITL limits a request's longest gap between tokens: the stall that TPOT averages away.
	ITL time.Duration `json:"itl_ns,omitempty"`
}

var targetNames = []string{"ttft", "tpot", "itl", "e2el"}

func (t *Targets) named(name string) *time.Duration {
	return map[string]*time.Duration{"ttft": &t.TTFT, "tpot": &t.TPOT, "itl": &t.ITL, "e2el": &t.E2E}[name]
}

// Set reads pairs such as "ttft:500 tpot:50", in milliseconds. Targets is a pflag.Value.
func (t *Targets) Set(pairs string) error {
	const day = 24 * 60 * 60 * 1000
	for pair := range strings.FieldsSeq(strings.ReplaceAll(pairs, ",", " ")) {
		name, number, _ := strings.Cut(strings.ToLower(pair), ":")
		ms, err := strconv.ParseFloat(strings.TrimSuffix(number, "ms"), 64)
		if t.named(name) == nil || err != nil || !(ms >= 0.001 && ms <= day) {
			return fmt.Errorf("a target is ttft, tpot, itl or e2el and a number of milliseconds above 0, as in ttft:500; got %q", pair)
		}
		*t.named(name) = time.Duration(ms * float64(time.Millisecond))
	}
	return nil
}

// Type names the value in a command's help.
func (Targets) Type() string { return "KEY:MS..." }

func (t Targets) String() string {
	var pairs []string
	for _, name := range targetNames {
		if limit := *t.named(name); limit > 0 {
			pairs = append(pairs, name+":"+strconv.FormatFloat(Milliseconds(limit), 'f', -1, 64))
		}
	}
	return strings.Join(pairs, " ")
}

// Met reports whether a request completed within every target.
func (t Targets) Met(o Outcome) bool {
	over := func(took, limit time.Duration) bool { return limit > 0 && took > limit }
	stalled := t.ITL > 0 && len(o.Gaps) > 0 && slices.Max(o.Gaps) > t.ITL
	return o.Err == "" && !over(o.TTFT, t.TTFT) && !over(o.TPOT(), t.TPOT) && !over(o.E2E, t.E2E) && !stalled
}

// Each returns the targets one at a time.
func (t Targets) Each() (each []Targets) {
	for _, name := range targetNames {
		var one Targets
		*one.named(name) = *t.named(name)
		if one != (Targets{}) {
			each = append(each, one)
		}
	}
	return each
}

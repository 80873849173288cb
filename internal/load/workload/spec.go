package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/jsonfile"
)

// The datasets. All but the first two are read from a file.
const (
	Random           = "random"
	PrefixRepetition = "prefix_repetition"
	ShareGPT         = "sharegpt"
	TimedTrace       = "timed_trace"
	Mooncake         = "mooncake"
	Azure            = "azure"
	Bailian          = "bailian_trace"
	BurstGPT         = "burstgpt"
)

func datasets() []string {
	return append([]string{Random, PrefixRepetition, ShareGPT, BurstGPT}, slices.Sorted(maps.Keys(traceFormats))...)
}

const (
	defaultCount = 1000
	maxCount     = 5_000_000
	maxTokens    = 10_000_000
)

// Spec describes a workload.
type Spec struct {
	// Dataset may be empty: it is then told from the file at Path, or is Random.
	Dataset, Path string
	// Count is the number of conversations. 0 is all of a trace, and otherwise
	// DefaultCount, or 1,000.
	Count, DefaultCount int
	Seed                uint64
	// Turns is the number of turns in a conversation; for ShareGPT, the most.
	Turns     int
	ThinkTime time.Duration

	// Lengths are the lengths of made-up requests.
	Lengths Lengths
	// OutputTokens, if not 0, replaces the lengths of a file's answers.
	OutputTokens int
	// CountTokens measures real text. If it is nil, lengths are estimated.
	CountTokens func(text string) (int, error)

	// SecondsPerTick and HashTokens are the units of a trace. 0 is the dataset's own.
	SecondsPerTick float64
	HashTokens     int
	// Untimed drops a trace's times.
	Untimed bool
	labels  labels
}

// Build makes or reads the workload. Unless it is Timed, all of it is due at once.
func (s Spec) Build() (w Workload, err error) {
	if err := s.validate(); err != nil {
		return w, err
	}
	switch made := s.Dataset == Random || s.Dataset == PrefixRepetition; {
	case made && s.Path != "":
		return w, fmt.Errorf("--dataset-name %s reads no file, so leave out --dataset-path", s.Dataset)
	case made || (s.Dataset == "" && s.Path == ""):
		w, err = s.makeUp()
	case s.Lengths.LaterInput != 0:
		return w, errors.New("--later-input-len applies only to made-up prompts")
	case s.Path == "":
		return w, fmt.Errorf("--dataset-name %s needs --dataset-path", s.Dataset)
	default:
		data, readErr := os.ReadFile(s.Path)
		if readErr != nil {
			return w, fmt.Errorf("--dataset-path: %w", readErr)
		}
		if w, err = s.parse(data); err != nil {
			return w, fmt.Errorf("%s: %w", s.Path, err)
		}
	}
	w.ThinkTime = s.ThinkTime
	return w, err
}

func (s Spec) count() int { return cmp.Or(s.Count, s.DefaultCount, defaultCount) }

func (s Spec) validate() error {
	if s.Dataset != "" && !slices.Contains(datasets(), s.Dataset) {
		return fmt.Errorf("--dataset-name must be one of %s, got %q", strings.Join(datasets(), ", "), s.Dataset)
	}
	if s.ThinkTime < 0 || !(s.SecondsPerTick >= 0) {
		return errors.New("--think-time and --timed-trace-sec-multiplier cannot be negative")
	}
	return cmp.Or(
		within("--num-prompts", s.Count, 0, maxCount),
		within("--turns", s.Turns, 1, maxCount/max(1, s.count())),
		within("--output-len", s.OutputTokens, 0, maxTokens),
		within("--timed-trace-chunk-hash-size", s.HashTokens, 0, maxTokens),
	)
}

func (s Spec) parse(data []byte) (w Workload, err error) {
	data = withUnixLines(jsonfile.UTF8(data))
	var notes []string
	if s.Dataset == "" {
		s.Dataset = recognize(data)
		notes = append(notes, "the file is read as --dataset-name "+s.Dataset)
	}
	switch s.Dataset {
	case ShareGPT:
		w, err = s.readShareGPT(data)
	case BurstGPT:
		w, err = s.readBurstGPT(data)
	default:
		w, err = s.readTrace(data)
	}
	if last := len(w.Conversations) - 1; err == nil && w.Timed && last > 0 {
		notes = append(notes, fmt.Sprintf("the trace has %d requests over %v; if its times are in another unit, set --timed-trace-sec-multiplier",
			last+1, w.Conversations[last].Due.Round(time.Millisecond)))
	}
	w.Notes = append(notes, w.Notes...)
	return w, err
}

func withUnixLines(data []byte) []byte {
	if !bytes.Contains(data, []byte("\r")) {
		return data
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// recognize tells a dataset by the names of its fields.
func recognize(data []byte) string {
	head := bytes.ToLower(data[:min(len(data), 64<<10)])
	names := plainName(head)
	has := func(name string) bool { return bytes.Contains(names, []byte(name)) }
	switch {
	case bytes.Contains(head, []byte(`"conversations"`)), bytes.Contains(head, []byte(`"messages"`)):
		return ShareGPT
	case has("chatid") && has("hashids"):
		return Bailian
	case has("inputlength") && has("hashids"), has("textinput"):
		return Mooncake
	default:
		return TimedTrace
	}
}

func within(flag string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be from %d to %d, got %d", flag, least, most, value)
	}
	return nil
}

package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/zeebo/xxh3"
)

// maxTraceSpan refuses times that are in another unit than they are read in.
const maxTraceSpan = 366 * 24 * time.Hour

// traceFormat is what a dataset's name says of a trace.
type traceFormat struct {
	secondsPerTick float64
	hashTokens     int
}

// traceFormats has the names that `vllm bench serve` and AIPerf use.
var traceFormats = map[string]traceFormat{
	TimedTrace: {1, 16}, Azure: {1, 16}, Bailian: {1, 16}, "burst_gpt_trace": {1, 16},
	Mooncake: {0.001, 512}, "mooncake_trace": {0.001, 512},
}

// traceReader turns rows into conversations.
type traceReader struct {
	Spec
	random *rand.Rand
	rows   []Conversation
	// sessions finds the row that a session's next turn follows.
	sessions map[string]int
	notes    []string
	skipped  int
	// lacksTimes says that the first row has no time, so that no other may have one.
	lacksTimes bool
	// The first row says whether times are dates or numbers, and they count from it.
	dated      bool
	firstDate  time.Time
	firstTicks float64
}

func (s Spec) readTrace(data []byte) (w Workload, err error) {
	if s.Turns > 1 {
		return w, errors.New("--turns does not apply to a trace")
	}
	format := traceFormats[s.Dataset]
	s.SecondsPerTick, s.HashTokens = cmp.Or(s.SecondsPerTick, format.secondsPerTick), cmp.Or(s.HashTokens, format.hashTokens)
	t := traceReader{Spec: s, random: rand.New(rand.NewPCG(s.Seed, 5)), sessions: map[string]int{}}
	if err := s.labels.eachRow(bytes.TrimRight(data, "\x00\x1a"), t.add); err != nil && !errors.Is(err, errEnough) {
		return w, err
	}
	if len(t.rows) == 0 {
		return w, errors.New("the trace has no requests")
	}
	w.Notes = t.notes
	if t.skipped > 0 {
		w.Notes = append(w.Notes, fmt.Sprintf("%d rows with a length of 0 are left out", t.skipped))
	}
	if len(t.rows) < s.Count {
		w.Notes = append(w.Notes, fmt.Sprintf("the trace has only %d requests", len(t.rows)))
	}
	slices.SortStableFunc(t.rows, func(a, b Conversation) int { return cmp.Compare(a.Due, b.Due) })
	for i, earliest := 0, t.rows[0].Due; i < len(t.rows); i++ {
		t.rows[i].Due -= earliest
	}
	w.Conversations, w.Timed = t.rows, !t.Untimed
	return w, nil
}

func (t *traceReader) add(r row) error {
	// As in AIPerf, a session's row that has no time of its own waits for the answer before it.
	session := r[sessionColumn].value
	earlier, follows := t.sessions[session]
	follows = follows && r[timeColumn].value == ""
	if !follows && t.Count > 0 && len(t.rows) == t.Count {
		if len(t.sessions) == 0 {
			return errEnough
		}
		delete(t.sessions, session)
		return nil
	}
	turn, err := t.turn(r)
	switch {
	case err != nil:
		return err
	case turn.OutputTokens == 0:
		t.skipped++
		return nil
	case follows:
		turn.Delay, err = parseDelay(r[delayColumn].value)
		t.rows[earlier].Turns = append(t.rows[earlier].Turns, turn)
		return err
	case len(t.rows) == maxCount:
		return fmt.Errorf("the trace has more than %d requests; take its start with --num-prompts", maxCount)
	}
	due, err := t.due(r[timeColumn])
	if session != "" {
		t.sessions[session] = len(t.rows)
	}
	t.rows = append(t.rows, Conversation{due, []Turn{turn}})
	if err == nil && len(t.rows) == t.Count && len(t.sessions) == 0 {
		return errEnough
	}
	return err
}

// turn has no output if either of the row's lengths is 0.
func (t *traceReader) turn(r row) (turn Turn, err error) {
	if turn.Prompt, err = t.promptOf(r); err != nil {
		return turn, err
	}
	output := t.OutputTokens
	if given := r[outputColumn].value; given != "" {
		output, err = parseLength("output", given)
	} else if output == 0 {
		err = fmt.Errorf("the output length is missing: there is no %q; --output-len gives one, and --%s names another column",
			cmp.Or(t.labels[outputColumn], r[outputColumn].name, "output_length"), labelFlags[outputColumn])
	}
	if output > 0 && turn.PromptTokens() > 0 {
		turn.OutputTokens = cmp.Or(t.OutputTokens, output)
	}
	return turn, err
}

func (t *traceReader) promptOf(r row) ([]Span, error) {
	switch length, text := r[inputColumn], r[textColumn].value; {
	case length.value != "":
		tokens, err := parseLength("input", length.value)
		return t.prompt(tokens, r[hashColumn].value), err
	case text != "":
		if t.CountTokens == nil {
			t.CountTokens, t.notes = estimateTokens, append(t.notes, estimateNote)
		}
		tokens, err := t.CountTokens(text)
		return []Span{{Seed: xxh3.HashString(text), Tokens: tokens, Text: text}}, err
	case length.name != "":
		return nil, errors.New("the input length is missing")
	}
	return nil, t.labels.noInput()
}

// due lets the first row say whether the trace has times at all.
func (t *traceReader) due(timestamp cell) (time.Duration, error) {
	if !t.Untimed && len(t.rows) == 0 && timestamp.name == "" && t.labels[timeColumn] == "" {
		t.Untimed, t.lacksTimes = true, true
		t.notes = append(t.notes, fmt.Sprintf(`the trace has no "timestamp", so --request-rate sets the times; --%s names another column`, labelFlags[timeColumn]))
	}
	if t.lacksTimes && timestamp.value != "" {
		return 0, errors.New("this row has a timestamp and the first has none; --no-self-timed runs a trace without its times")
	}
	if t.Untimed {
		return 0, nil
	}
	return t.parseTime(timestamp.value)
}

func parseDelay(text string) (time.Duration, error) {
	milliseconds, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
	if err != nil || !(milliseconds >= 0 && milliseconds <= float64(maxTraceSpan.Milliseconds())) {
		return 0, fmt.Errorf("the delay must be a number of milliseconds, from 0 to a year, got %.40q", text)
	}
	return time.Duration(milliseconds * float64(time.Millisecond)), nil
}

// prompt gives equal hash ids equal tokens. What the ids do not cover is unique.
func (t *traceReader) prompt(tokens int, hashIDs string) (spans []Span) {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.' }
	for id := range strings.FieldsFuncSeq(hashIDs, isSeparator) {
		if size := min(tokens, t.HashTokens); size > 0 {
			spans, tokens = append(spans, Span{Seed: xxh3.HashStringSeed(strings.TrimSuffix(id, ".0"), t.Seed), Tokens: size}), tokens-size
		}
	}
	if tokens > 0 {
		spans = append(spans, Span{Seed: t.random.Uint64(), Tokens: tokens})
	}
	return spans
}

// plainLength takes 12.0 and 1.2e3, but not 12.000, which is twelve thousand in many countries.
var plainLength = regexp.MustCompile(`^\+?\d+(\.00?|(\.\d+)?[eE]\+?\d+)?$`)

func parseLength(which, text string) (int, error) {
	if length, _ := strconv.ParseFloat(text, 64); plainLength.MatchString(text) && length == math.Trunc(length) && length <= maxTokens {
		return int(length), nil
	}
	return 0, fmt.Errorf("the %s length must be a whole number from 0 to %d with no separators, got %.40q", which, maxTokens, text)
}

// decimalComma leaves out 1,500, which may be either of two numbers.
var decimalComma = regexp.MustCompile(`^-?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})$`)

func (t *traceReader) parseTime(text string) (time.Duration, error) {
	if text == "" {
		return 0, errors.New("the timestamp is missing; --no-self-timed runs a trace without its times")
	}
	if decimalComma.MatchString(text) {
		text = strings.Replace(text, ",", ".", 1)
	}
	ticks, err := strconv.ParseFloat(text, 64)
	date, dated := parseDate(text)
	if err != nil && !dated {
		return 0, fmt.Errorf("the timestamp must be a number such as 1500.25 or a time such as 2024-05-10 18:15:46.68, got %.40q", text)
	}
	if len(t.rows) == 0 {
		t.dated, t.firstDate, t.firstTicks = dated, date, ticks
	}
	seconds := (ticks - t.firstTicks) * t.SecondsPerTick
	if dated {
		seconds = date.Sub(t.firstDate).Seconds()
	}
	if dated != t.dated || !(math.Abs(seconds) <= maxTraceSpan.Seconds()) {
		return 0, fmt.Errorf("the timestamp %.40q is not within a year of the first; --timed-trace-sec-multiplier sets the unit of numbers", text)
	}
	return time.Duration(math.Round(seconds * float64(time.Second))), nil
}

// parseDate reads year-first dates only, as no other order is unambiguous.
func parseDate(text string) (time.Time, bool) {
	text = strings.Replace(strings.ReplaceAll(strings.TrimSuffix(text, " UTC"), "/", "-"), " ", "T", 1)
	for _, zone := range []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700", "Z07"} {
		if date, err := time.Parse("2006-1-2T15:04:05"+zone, text); err == nil {
			return date, true
		}
	}
	return time.Time{}, false
}

package summary

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASavedSummaryShowsTheSameTable(t *testing.T) {
	table := Table{Title: "Speed", Columns: []Column{{Label: "Work"}, {Label: "Unused"}, {Label: "Time", Unit: "ms", Format: "%.2f"}}}
	table.Add("a: b, c", "", 1.5)
	t.Setenv("BENCH_COMMAND", "make bench")
	dir := t.TempDir()
	if err := New("model", table).Save(dir, "speed"); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(dir, "speed.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	s, err := Parse(text)
	const want = "Speed:\n\n| Work | Time (ms) |\n|---|--:|\n| a: b, c | 1.50 |\n"
	if err != nil || s.Markdown() != want || s.Command != "make bench" || s.Model != "model" || s.Machine != ThisMachine() {
		t.Errorf("read %+v with the error %v, which shows as\n%s", s, err, s.Markdown())
	}
}

func TestAFaultySummaryIsRefused(t *testing.T) {
	const heading = "format_version: 1\ntables: [{columns: [{label: Time, unit: ms}], rows: "
	for text, want := range map[string]string{
		"format_version: 2":             "format_version 2",
		heading + `[["1.56 / 1.57"]]}]`: "not one number",
		heading + `[["1", "2"]]}]`:      "2 cells for 1 columns",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

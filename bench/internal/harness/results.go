package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/jsonfile"
)

// FormatVersion is that of the reports that have a Heading.
const FormatVersion = 1

// Heading says what a JSON report is of.
type Heading struct {
	FormatVersion int    `json:"format_version"`
	Date          string `json:"date"`
	Model         string `json:"model"`
	Host          string `json:"host"`
}

// NewHeading describes a run that starts now.
func NewHeading(model string) Heading {
	machine := summary.ThisMachine()
	return Heading{FormatVersion, time.Now().UTC().Format(time.DateTime), model, fmt.Sprintf("%d cores, %s", machine.Cores, machine.Processor)}
}

// Path is that of a result file.
func (s Setup) Path(name string) string { return filepath.Join(s.Dir, name) }

// Publish prints tables, and saves them as the summary with this name.
func (s Setup) Publish(name, model string, tables ...summary.Table) error {
	run := summary.New(model, tables...)
	fmt.Println(run.Markdown())
	return run.Save(s.Dir, name)
}

// WriteJSON saves a report.
func WriteJSON(path string, report any) error {
	text, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// ReadJSON opens a report.
func ReadJSON(path string, report any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return jsonfile.Decode(path, text, report)
}

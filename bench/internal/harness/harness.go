// Package harness owns what the benchmark programs share: their common flags, how
// they start and end, and the heading of the results that they write.
package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/plan/layout"
)

// FormatVersion is that of every result file.
const FormatVersion = 1

// Setup is what every program is told.
type Setup struct {
	layout.Host
	// Dir takes the results.
	Dir string
}

// Main parses pflag's command line, to which the caller has added its own flags, and runs.
// What follows -- is for the workers.
func Main(name string, run func(context.Context, Setup) error) {
	var s Setup
	pflag.StringVar(&s.Program, "baton", "bin/baton", "the baton binary")
	pflag.StringVar(&s.Model, "model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a Hugging Face name or a folder")
	pflag.StringVar(&s.Device, "device", "auto", "auto, cpu or cuda")
	pflag.StringVar(&s.Dir, "out", "dist/bench", "folder for the results")
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := os.MkdirAll(s.Dir, 0o755)
	if s.WorkerFlags = pflag.Args(); pflag.NArg() > 0 && pflag.CommandLine.ArgsLenAtDash() != 0 {
		err = fmt.Errorf("unexpected argument %q; several targets go in quotes, and the workers' flags after --", pflag.Arg(0))
	}
	if err == nil {
		err = run(ctx, s)
	}
	if stop(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Heading says what a result is of.
type Heading struct {
	FormatVersion int    `json:"format_version"`
	Date          string `json:"date"`
	Model         string `json:"model"`
	Host          string `json:"host"`
}

// Heading describes a run that starts now.
func (s Setup) Heading() Heading {
	processor := runtime.GOARCH
	about, _ := os.ReadFile("/proc/cpuinfo") // other systems go by the architecture
	if name := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(about); name != nil {
		processor = string(name[1])
	}
	return Heading{FormatVersion, time.Now().UTC().Format(time.DateTime), s.Model, fmt.Sprintf("%d cores, %s", runtime.NumCPU(), processor)}
}

// Path is that of a result file.
func (s Setup) Path(name string) string { return filepath.Join(s.Dir, name) }

// Save writes a result as JSON.
func (s Setup) Save(name string, result any) error {
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return os.WriteFile(s.Path(name), append(text, '\n'), 0o644)
}

// Publish prints a Markdown table, and keeps a copy.
func (s Setup) Publish(name, table string) error {
	fmt.Print(table)
	return os.WriteFile(s.Path(name), []byte(table), 0o644)
}

// Progress writes a line that is no part of the result.
func Progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// AllCompleted is an error if a request failed.
func AllCompleted(outcomes []measure.Outcome) error {
	for _, o := range outcomes {
		if o.Err != "" {
			return fmt.Errorf("a request failed: %q", o.Err)
		}
	}
	return nil
}

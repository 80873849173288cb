// Package summary owns the small file in which a benchmark's run leaves its tables,
// with the machine, commit and command that they came from. The published summaries
// are in bench/results, and docs/reference/results.md is generated from them.
package summary

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klauspost/cpuid/v2"
	"go.yaml.in/yaml/v3"
)

// formatVersion rises when a key changes its meaning or goes away.
const formatVersion = 1

// Summary is what is published of one run.
type Summary struct {
	FormatVersion int     `yaml:"format_version"`
	Machine       Machine `yaml:"machine,flow"`
	Commit        string  `yaml:"commit"`
	Command       string  `yaml:"command"`
	// Model is empty if the benchmark runs none.
	Model  string  `yaml:"model,omitempty"`
	Tables []Table `yaml:"tables"`
}

// Machine is where a benchmark ran.
type Machine struct {
	Processor      string `yaml:"processor"`
	InstructionSet string `yaml:"instruction_set"`
	Cores          int    `yaml:"cores"`
}

// ThisMachine describes the host.
func ThisMachine() Machine {
	cpu := cpuid.CPU
	m := Machine{Processor: runtime.GOARCH, InstructionSet: runtime.GOARCH, Cores: runtime.NumCPU()}
	if cpu.BrandName != "" { // a virtual machine's brand name often leaves out the generation
		m.Processor = fmt.Sprintf("%s (family %d, model %d)", cpu.BrandName, cpu.Family, cpu.Model)
	}
	switch {
	case cpu.Supports(cpuid.AVX512F, cpuid.AVX512BW):
		m.InstructionSet = "AVX-512"
	case cpu.Supports(cpuid.AVX2, cpuid.FMA3):
		m.InstructionSet = "AVX2"
	}
	return m
}

func (m Machine) String() string {
	return fmt.Sprintf("%d cores of %s, with %s", m.Cores, m.Processor, m.InstructionSet)
}

// New describes a run of this process. Its command is $BENCH_COMMAND, which the
// Makefile sets to the make command, or else this process's own command line.
func New(model string, tables ...Table) Summary {
	commit, _ := exec.Command("git", "describe", "--always", "--dirty").Output() // there is none outside a checkout
	own := strings.Join(append([]string{filepath.Base(os.Args[0])}, os.Args[1:]...), " ")
	return Summary{
		FormatVersion: formatVersion, Machine: ThisMachine(), Commit: cmp.Or(strings.TrimSpace(string(commit)), "unknown"),
		Command: cmp.Or(os.Getenv("BENCH_COMMAND"), own), Model: model, Tables: tables,
	}
}

// Markdown has the tables alone.
func (s Summary) Markdown() string {
	var tables []string
	for _, table := range s.Tables {
		tables = append(tables, table.Markdown())
	}
	return strings.Join(tables, "\n")
}

// Save writes NAME.yaml, and the tables as NAME.md.
func (s Summary) Save(dir, name string) error {
	text, err := yaml.Marshal(s)
	if err := cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	path := filepath.Join(dir, name)
	return cmp.Or(os.WriteFile(path+".yaml", text, 0o644), os.WriteFile(path+".md", []byte(s.Markdown()), 0o644))
}

// Parse reads what Save wrote.
func Parse(text []byte) (s Summary, err error) {
	if err := yaml.Unmarshal(text, &s); err != nil {
		return s, err
	}
	if s.FormatVersion != formatVersion {
		return s, fmt.Errorf("the summary has format_version %d, and this program reads %d", s.FormatVersion, formatVersion)
	}
	for _, table := range s.Tables {
		err = cmp.Or(err, table.validate())
	}
	return s, err
}

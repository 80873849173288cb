// Command coverage reports what the interpreter has run of some PTX files, from the
// records that it kept in STANDIN_COVERAGE_DIR.
//
//	coverage DIR FILE.ptx...
//
// It prints a line for each kernel and writes DIR/unreached.txt. It fails if a
// kernel was never launched, if one faulted, or if too few instructions were reached.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// requiredPercent of all the files' instructions must be reached.
const requiredPercent = 90

// The flags of a line, as in ../ptx/coverage.h.
const (
	hasInstruction = 1
	reached        = 2
)

var functionStart = regexp.MustCompile(`^(?:\.\w+\s+)*\.(entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)`)

// A function is a kernel, or something that kernels call.
type function struct {
	file, name   string
	isKernel     bool
	instructions int
	unreached    []string // as file:line: text
}

func (f *function) reached() int { return f.instructions - len(f.unreached) }

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: coverage DIR FILE.ptx...")
		os.Exit(2)
	}
	if err := report(os.Stdout, os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func report(out io.Writer, dir string, files []string) error {
	var problems []error
	var table, unreached bytes.Buffer
	instructions, covered := 0, 0
	for _, file := range files {
		functions, err := readModule(dir, file)
		problems = append(problems, err)
		for _, f := range functions {
			if f.instructions == 0 {
				continue // a prototype
			}
			fmt.Fprintf(&table, "%-18s %-32.32s %6d of %6d  %5.1f%%\n", f.file, f.name, f.reached(), f.instructions, percent(f.reached(), f.instructions))
			if len(f.unreached) > 0 {
				fmt.Fprintf(&unreached, "%s\n%s\n\n", f.name, strings.Join(f.unreached, "\n"))
			}
			if f.isKernel && f.reached() == 0 {
				problems = append(problems, fmt.Errorf("%s: %s was never launched", f.file, f.name))
			}
			instructions, covered = instructions+f.instructions, covered+f.reached()
		}
	}
	list := filepath.Join(dir, "unreached.txt")
	_, err := fmt.Fprintf(out, "%s%d of %d instructions were reached: %.1f%%. The others are in %s.\n", &table, covered, instructions, percent(covered, instructions), list)
	if 100*covered < requiredPercent*instructions {
		problems = append(problems, fmt.Errorf("under %d%% of the instructions were reached", requiredPercent))
	}
	return errors.Join(append(problems, err, os.WriteFile(list, unreached.Bytes(), 0o644))...)
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// readModule returns a file's functions, and also an error if one of them faulted.
func readModule(dir, file string) ([]*function, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(string(text), "\n")
	flags, faults, err := mergeRecords(dir, lines)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	var functions []*function
	for i, line := range lines {
		if match := functionStart.FindStringSubmatch(line); match != nil {
			functions = append(functions, &function{file: filepath.Base(file), name: match[2], isKernel: match[1] == "entry"})
		}
		number := i + 1
		if flags[number]&hasInstruction == 0 {
			continue
		}
		if len(functions) == 0 {
			return nil, fmt.Errorf("%s:%d: cannot tell which function this is in", file, number)
		}
		f := functions[len(functions)-1]
		f.instructions++
		if flags[number]&reached == 0 {
			f.unreached = append(f.unreached, fmt.Sprintf("%s:%d: %s", file, number, strings.TrimSpace(line)))
		}
	}

	if len(faults) > 0 {
		return functions, fmt.Errorf("%s faulted:\n%s", file, faults)
	}
	return functions, nil
}

// mergeRecords returns the flags, by line number, and the faults of every variant of a module that was loaded.
func mergeRecords(dir string, lines []string) (flags, faults []byte, err error) {
	records, err := filepath.Glob(filepath.Join(dir, "*.lines"))
	if err != nil {
		return nil, nil, err
	}
	flags, loaded := make([]byte, 1+len(lines)), false
	for _, record := range records {
		stem := strings.TrimSuffix(record, ".lines")
		text, err := os.ReadFile(stem + ".ptx")
		if err != nil {
			return nil, nil, err
		}
		if !slices.EqualFunc(lines, strings.Split(string(text), "\n"), isVariant) {
			continue
		}
		loaded = true
		recorded, err := os.ReadFile(record)
		if err != nil {
			return nil, nil, err
		}
		for i := range min(len(flags), len(recorded)) {
			flags[i] |= recorded[i]
		}
		reports, err := os.ReadFile(stem + ".faults")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		faults = append(faults, reports...)
	}
	if !loaded {
		return nil, nil, errors.New("it was never loaded")
	}
	return flags, faults, nil
}

// isVariant allows for what the device changes before it loads a file on a newer
// GPU: it raises the target, and turns on instructions that are kept in comments.
func isVariant(shipped, loaded string) bool {
	shipped, loaded = strings.TrimSpace(shipped), strings.TrimSpace(loaded)
	return shipped == loaded ||
		strings.HasPrefix(shipped, ".target") && strings.HasPrefix(loaded, ".target") ||
		strings.HasPrefix(shipped, "//") && strings.HasSuffix(shipped, loaded)
}

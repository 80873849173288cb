package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
)

// benchResult is a run and how it was made.
type benchResult struct {
	backend, model             string
	conversations, concurrency int
	arrivals                   workload.Arrivals
	summary                    measure.Summary
	search                     *measure.Found
	interrupted                bool
}

func (r benchResult) err() error {
	switch {
	case r.interrupted:
		return errors.New("interrupted: the figures cover only the requests that had ended")
	case r.summary.Completed == 0:
		return fmt.Errorf("no request completed: %q", r.summary.Outcomes[0].Err)
	}
	return nil
}

// benchResultFlags say where a result goes.
type benchResultFlags struct {
	asJSON, save, detailed bool
	dir, name, label       string
	percents               []float64
	metadata               pairs
}

func (f *benchResultFlags) register(flags *pflag.FlagSet) {
	f.metadata = pairs{}
	flags.Float64SliceVar(&f.percents, "metric-percentiles", []float64{90, 99}, "percentiles to report")
	flags.Lookup("metric-percentiles").DefValue = "90,99"
	flags.BoolVar(&f.asJSON, "json", false, "print the result as JSON")
	flags.BoolVar(&f.save, "save-result", false, "write the result to a JSON file")
	flags.BoolVar(&f.detailed, "save-detailed", false, "add each request's times, text and error to the JSON")
	flags.StringVar(&f.dir, "result-dir", "", "folder for the file of --save-result")
	flags.StringVar(&f.name, "result-filename", "", "name of the file of --save-result (default: LABEL-RATEqps-MODEL-DATE.json)")
	flags.StringVar(&f.label, "label", "", "a name for the run")
	flags.Var(f.metadata, "metadata", "more keys for the JSON")
}

func (f *benchResultFlags) validate() error {
	for _, percent := range f.percents {
		if !(percent >= 0 && percent <= 100) {
			return fmt.Errorf("--metric-percentiles must be from 0 to 100, got %v", percent)
		}
	}
	if f.save { // now, so that a long run is not lost to a wrong path
		return os.MkdirAll(filepath.Dir(filepath.Join(f.dir, cmp.Or(f.name, "result"))), 0o755)
	}
	return nil
}

// jsonNumber spells infinity as vLLM does.
func jsonNumber(number float64) any {
	if math.IsInf(number, 1) {
		return "inf"
	}
	return number
}

func (f *benchResultFlags) keys(r benchResult, date string) map[string]any {
	keys := map[string]any{}
	for key, value := range f.metadata {
		keys[key] = value
	}
	maps.Copy(keys, r.summary.Keys(f.percents))
	maps.Copy(keys, map[string]any{
		"date": date, "backend": r.backend, "endpoint_type": r.backend, "label": nil, "model_id": r.model, "tokenizer_id": r.model,
		"num_prompts": r.conversations, "request_rate": jsonNumber(r.arrivals.Rate), "burstiness": jsonNumber(r.arrivals.Burstiness),
		"max_concurrency": nil, "interrupted": r.interrupted,
	})
	if f.label != "" {
		keys["label"] = f.label
	}
	if r.concurrency > 0 {
		keys["max_concurrency"] = r.concurrency
	}
	if r.search != nil {
		keys["max_request_rate"], keys["max_request_rate_is_lower_bound"], keys["trials"] = r.search.Rate, r.search.Unbounded, r.search.Trials
	}
	if f.detailed {
		maps.Copy(keys, r.summary.DetailedKeys())
	}
	return keys
}

func (f *benchResultFlags) write(out io.Writer, r benchResult) error {
	date := time.Now().Format("20060102-150405")
	text, err := json.MarshalIndent(f.keys(r, date), "", "  ")
	if err != nil {
		return err
	}
	text = append(text, '\n')
	if f.asJSON {
		_, err = out.Write(text)
	} else {
		err = r.summary.WriteTable(out, f.percents)
		writeSearchResult(out, r.search)
	}
	if err != nil || !f.save {
		return err
	}
	name := fmt.Sprintf("%s-%.4vqps-%s-%s.json", cmp.Or(f.label, r.backend), jsonNumber(r.arrivals.Rate), path.Base(r.model), date)
	return os.WriteFile(filepath.Join(f.dir, cmp.Or(f.name, filepath.Base(name))), text, 0o644)
}

func writeSearchResult(out io.Writer, found *measure.Found) {
	switch {
	case found == nil:
	case found.Rate == 0:
		fmt.Fprintln(out, "\nNo rate met the targets. The figures are of the lowest that was tried.")
	case found.Unbounded:
		fmt.Fprintf(out, "\nEvery rate up to %.3g/s met the targets. Raise --num-prompts until the server can fall behind.\n", found.Rate)
	default:
		fmt.Fprintf(out, "\nThe highest rate that met the targets is %.3g/s. The figures are of that run.\n", found.Rate)
	}
}

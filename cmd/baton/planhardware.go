package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/plan/calibrate"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
	"github.com/baton-serving/baton/internal/worker"
)

const (
	defaultGPUs = 8
	// steadyDrift is as much as calibration's rounds may differ without a warning.
	steadyDrift = 0.15
)

// estimateFlags are those of a worker's flags that an estimate heeds too.
var estimateFlags = []string{"quantization", "kv-cache-dtype", "revision", "hf-overrides", "enable-expert-parallel"}

// planHardwareFlags say where the planner's costs come from.
type planHardwareFlags struct {
	calibrate bool
	rounds    int
	// ranks is the size of every worker, or 0.
	ranks      int
	file, gpu  string
	linkGbps   float64
	worker     workerFlags
	forWorkers *pflag.FlagSet
}

func (f *planHardwareFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.calibrate, "calibrate", false, "first measure this host, divided into --devices parts, and write --calibration")
	flags.IntVar(&f.rounds, "rounds", 3, "times that --calibrate repeats its probes")
	flags.StringVar(&f.file, "calibration", "baton-calibration.json", "file of measured costs")
	flags.StringVar(&f.gpu, "gpu", "", "estimate from a data sheet: "+costmodel.GPUNames()+", or TFLOPS,memory GB/s,memory GB,link GB/s")
	flags.Float64Var(&f.linkGbps, "link-gbps", 0, "gigabits a second of each device's link (default: all on one host)")
	flags.Var((*rankCount)(&f.ranks), "tensor-parallel-size", "size of every worker, also spelled -tp (default: the best with --gpu; as calibrated; 1 with --calibrate)")
	all := f.worker.flagSet()
	f.forWorkers = pflag.NewFlagSet("calibration", pflag.ContinueOnError)
	for _, name := range []string{"device", "dtype", "quantization", "kv-cache-dtype", "load-format", "revision", "hf-overrides", "connector", "kv-cache-memory-bytes", "enable-expert-parallel"} {
		flag, uses := all.Lookup(name), "for --calibrate: "
		if slices.Contains(estimateFlags, name) {
			uses = "for --calibrate and --gpu: "
		}
		flag.Usage = uses + flag.Usage
		f.forWorkers.AddFlag(flag)
	}
	flags.AddFlagSet(f.forWorkers)
}

// resolve returns the hardware, and devices or its default.
func (f *planHardwareFlags) resolve(ctx context.Context, name string, devices, typicalLength int) (sizes costmodel.Sizes, _ int, err error) {
	var idle []string
	f.forWorkers.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !f.calibrate && (f.gpu == "" || !slices.Contains(estimateFlags, flag.Name)) {
			idle = append(idle, flag.Name)
		}
	})
	switch {
	case f.linkGbps != 0 && !(f.linkGbps >= 0.001):
		err = fmt.Errorf("--link-gbps must be at least 0.001, got %v", f.linkGbps)
	case f.calibrate && f.gpu != "":
		err = errors.New("--calibrate measures this host and --gpu estimates another, so give only one")
	case len(idle) > 0:
		err = fmt.Errorf("--%s applies only with --calibrate", idle[0])
	case f.gpu != "":
		sizes, err = f.estimate(ctx, cmp.Or(name, defaultModel), typicalLength)
		devices = cmp.Or(devices, defaultGPUs)
	default:
		if f.calibrate {
			name, err = f.measure(ctx, name, devices)
		}
		var h costmodel.Hardware
		if err == nil {
			h, err = f.fit(name)
		}
		sizes, devices = h.Only(), cmp.Or(devices, h.WorkersPerHost*h.Ranks)
	}
	if f.linkGbps > 0 {
		sizes = sizes.WithLink(f.linkGbps)
	}
	return sizes, devices, err
}

func (f *planHardwareFlags) estimate(ctx context.Context, name string, typicalLength int) (costmodel.Sizes, error) {
	gpu, err := costmodel.ParseGPU(f.gpu)
	if err != nil {
		return nil, fmt.Errorf("--gpu: %w", err)
	}
	cfg := f.worker.cfg.Model
	cfg.Name = name
	described, err := worker.Describe(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return costmodel.Estimate{GPU: gpu, Name: name, Model: described, ExpertParallel: cfg.ExpertParallel, TypicalLength: typicalLength}.At, nil
}

// measure writes the calibration file, and returns the model that it is of.
func (f *planHardwareFlags) measure(ctx context.Context, name string, devices int) (string, error) {
	ranks := max(1, f.ranks)
	workers := cmp.Or(devices, 2*ranks) / ranks
	if workers < 2 || workers > maxRoleWorkers || f.rounds < 1 {
		return "", fmt.Errorf("--calibrate needs --devices from %d to %d, and --rounds of 1 or more", 2*ranks, maxRoleWorkers*ranks)
	}
	if _, err := os.Stat(filepath.Dir(f.file)); err != nil {
		return "", fmt.Errorf("--calibration: %w", err)
	}
	cfg, args := f.worker.cfg.Model, []string{name}
	cfg.Dummy = f.worker.loadFormat == "dummy"
	if name == "" {
		args = nil
	}
	name, err := fetchModel(ctx, cfg, layout.Layout{Undivided: workers, DecodeTP: ranks}, args, slog.Default())
	program, programErr := os.Executable()
	if err := cmp.Or(err, programErr); err != nil {
		return "", err
	}
	calibration, err := calibrate.Run(ctx, calibrate.Config{
		Host:    layout.Host{Program: program, Model: name, Device: cfg.Device, WorkerFlags: changedArgs(f.forWorkers)},
		Workers: workers, Ranks: f.ranks, Rounds: f.rounds, Progress: os.Stderr,
	})
	if err == nil {
		err = calibration.Save(f.file)
	}
	if err == nil {
		fmt.Fprintln(os.Stderr, "Wrote", f.file)
	}
	return name, err
}

func (f *planHardwareFlags) fit(name string) (h costmodel.Hardware, err error) {
	calibration, err := costmodel.Load(f.file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return h, fmt.Errorf("there is no %s: measure this host with --calibrate, or name a --gpu", f.file)
	case err != nil:
		return h, err
	case name != "" && name != calibration.Model:
		return h, fmt.Errorf("%s is a calibration of %s, not of %s: run with --calibrate", f.file, calibration.Model, name)
	}
	if h, err = calibration.Fit(); err != nil {
		return h, fmt.Errorf("%s: %w", f.file, err)
	}
	if drift := calibration.Drift(); drift > steadyDrift {
		printNotes([]string{fmt.Sprintf("the host's speed varied by %.0f%% during calibration, and predictions will be off by as much", 100*drift)})
	}
	return h, nil
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/layout"
	"github.com/baton-serving/baton/internal/plan/planner"
)

// A simulated run must be long enough for queues to build on every worker.
const (
	promptsPerDevice = 300
	mostPrompts      = 30000
)

type planFlags struct {
	hardware planHardwareFlags
	reuse    planReuseFlags
	drafts   planSpeculationFlags
	load     workload.Flags
	lists    wordLists
	question planner.Question
	layouts  []string
	asJSON   bool
}

func planCommand(line *commandLine) *cobra.Command {
	f := &planFlags{}
	cmd := &cobra.Command{
		Use:   "plan [MODEL]",
		Short: "Rank the ways to divide N devices, colocated serving included, by simulation",
		Long: "Simulate a workload on each way to divide N devices, with the real scheduler and router, and say which is best and why.\n" +
			"Costs are measured on this host by --calibrate, or estimated from the data sheet of a --gpu.\n" +
			"With --gpu it chooses each role's tensor-parallel size too.\n" +
			"With --request-rate or a trace, layouts rank by goodput at that load; otherwise by the highest rate that meets the targets.",
		Example: "  baton plan --calibrate --input-len 256 --output-len 32 --goodput ttft:3000 tpot:50\n" +
			"  baton plan ./llama-3.1-8b --gpu h100 --devices 8 --link-gbps 100 --input-len 8000 --goodput ttft:1000 tpot:15",
		RunE: func(cmd *cobra.Command, args []string) error {
			rest, err := f.lists.claim(args)
			if len(rest) > 1 {
				err = fmt.Errorf("plan takes one model, got %q", rest)
			}
			if err != nil {
				return err
			}
			return f.run(cmd.Context(), cmp.Or(rest...), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&f.question.Devices, "devices", 0, "GPUs, or groups of cores, to divide; a worker has one for each rank (default: as calibrated; 2 workers with --calibrate; 8 with --gpu)")
	flags.StringSliceVar(&f.layouts, "layouts", nil, "try only these, such as 2P6D,8U,8U:512, or with tensor-parallel sizes 2Px2+1Dx4,2Ux4")
	registerSizeFlags(flags, &f.question.PrefillTP, &f.question.DecodeTP)
	f.hardware.register(flags)
	f.reuse.register(flags)
	f.drafts.register(flags)
	flags.Var(&f.question.Targets, "goodput", "limits of a good request: ttft, tpot, e2el, and itl for its longest gap")
	flags.Float64Var(&f.question.Attainment, "attainment", defaultAttainment, "share of requests that must be good for a rate to pass")
	f.load.Register(flags)
	flags.Lookup("num-prompts").Usage = "conversations to simulate (default: all of a trace, else 300 for each device, or as many as queues need to build)"
	flags.Lookup("request-rate").Usage = "conversations started each second; inf searches for the highest"
	flags.BoolVar(&f.asJSON, "json", false, "print the ranking as JSON")
	f.lists.allow(flags, "goodput")
	line.acceptShortNames(cmd)
	return cmd
}

func (f *planFlags) run(ctx context.Context, model string, out io.Writer) (err error) {
	q := f.question
	if q.Layouts, err = layout.ParseAll(f.layouts); err != nil {
		return fmt.Errorf("--layouts: %w", err)
	}
	if q.Devices < 0 || q.Devices > layout.MaxDevices {
		return fmt.Errorf("--devices must be from 1 to %d, got %d", layout.MaxDevices, q.Devices)
	}
	q.UndividedTP = f.hardware.ranks
	q.PrefillTP, q.DecodeTP = cmp.Or(q.PrefillTP, q.UndividedTP), cmp.Or(q.DecodeTP, q.UndividedTP)
	q.WorkerFlags = slices.Concat(changedArgs(f.hardware.forWorkers), f.reuse.workerArgs(), f.drafts.workerArgs())
	if len(q.Layouts) > 0 && q.PrefillTP+q.DecodeTP > 0 && !f.hardware.calibrate {
		return errors.New("--layouts have their own sizes, as in 2Px2+1Dx4, so leave out --tensor-parallel-size, --prefill-tp and --decode-tp")
	}
	for _, l := range q.Layouts {
		q.Devices = cmp.Or(q.Devices, l.Devices())
		if l.Devices() != q.Devices {
			return errors.New("--layouts must all have as many devices as --devices, or as each other")
		}
	}
	// A mistake in the workload should show before a calibration is waited for, and an estimate needs its lengths.
	if f.hardware.calibrate || f.hardware.gpu != "" {
		f.load.DefaultCount = promptsPerDevice
		q.Workload, _, err = f.load.Build(nil)
	}
	if err := cmp.Or(err, checkAttainment(q.Attainment), f.reuse.validate(), f.drafts.validate()); err != nil {
		return err
	}
	if q.Hardware, q.Devices, err = f.hardware.resolve(ctx, model, q.Devices, q.Workload.MeanLength()); err != nil {
		return err
	}
	q.Hardware = q.Hardware.WithReuse(f.reuse.Reuse).WithSpeculation(f.drafts.Speculation)
	f.load.DefaultCount = min(promptsPerDevice*q.Devices, mostPrompts)
	if q.Workload, q.Arrivals, err = f.load.Build(nil); err != nil {
		return err
	}
	progress := func(e planner.Entry) { fmt.Fprintln(os.Stderr, "Simulated", e.Layout) }
	if q.Workload.Requests() >= mostPrompts {
		q.OnLayout = progress
	}
	answer, err := planner.Rank(ctx, q)
	if before := len(q.Workload.Conversations); err == nil && answer.EnoughConversations > 0 {
		// A default changes nothing where the user or a trace has set the count.
		f.load.DefaultCount, q.OnLayout = min(answer.EnoughConversations, mostPrompts), progress
		if q.Workload, q.Arrivals, err = f.load.Build(nil); err == nil && len(q.Workload.Conversations) > before {
			if len(q.Layouts) == 0 && answer.Estimated { // with every size, there are too many to try again
				q.Layouts = answer.Leaders()
				q.Workload.Notes = append(q.Workload.Notes, fmt.Sprintf("these are the leaders of a shorter run on %d layouts, simulated again", len(answer.Layouts)))
			}
			fmt.Fprintf(os.Stderr, "Queues had no time to build; simulating %d conversations\n", len(q.Workload.Conversations))
			answer, err = planner.Rank(ctx, q)
		}
	}
	if err != nil {
		return err
	}
	if !f.asJSON {
		return answer.WriteText(out)
	}
	return printJSON(out, answer)
}

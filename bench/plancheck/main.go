// Command plancheck compares the planner with real runs of workloads that it was not
// calibrated on. Calibration and runs are kept, and --replay compares them again with
// the planner as it now is. It fails if a figure is off by more than 15%.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/plan/calibrate"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
)

const (
	calibrationFile = "plan-check-calibration.json"
	runsFile        = "plan-check-runs.json"
	// A round of calibration comes before and after every so many checks, so that
	// both see the same drift in the host's speed.
	checksPerRound = 3
)

type runs struct {
	harness.Heading
	Head   int     `json:"head"`
	Checks []check `json:"checks"`
}

func main() {
	replay := pflag.Bool("replay", false, "run nothing, and compare the files of an earlier run")
	head := pflag.Int("head", 0, "keep only so many conversations of each workload, to see that all works")
	harness.LayoutMain("plancheck", func(ctx context.Context, setup harness.Setup, host layout.Host) error {
		if !*replay {
			if err := measureAll(ctx, setup, host, *head); err != nil {
				return err
			}
		}
		var r runs
		err := harness.ReadJSON(setup.Path(runsFile), &r)
		if err == nil && r.FormatVersion != harness.FormatVersion {
			err = fmt.Errorf("%s has format_version %d, and this program reads %d", runsFile, r.FormatVersion, harness.FormatVersion)
		}
		calibration, loadErr := costmodel.Load(setup.Path(calibrationFile))
		if err := cmp.Or(err, loadErr); err != nil {
			return err
		}
		c, err := compare(ctx, calibration, r)
		if err != nil {
			return err
		}
		return cmp.Or(harness.WriteJSON(setup.Path("plan-check.json"), c), setup.Publish("plan-check", r.Model, c.tables()...), c.verdict())
	})
}

func measureAll(ctx context.Context, setup harness.Setup, host layout.Host, head int) error {
	r := runs{harness.NewHeading(host.Model), head, checks()}
	calibration, err := calibrate.Run(ctx, calibrate.Config{
		Host: host, Workers: 2, Rounds: len(r.Checks)/checksPerRound + 1, Progress: os.Stderr,
		Between: func(ctx context.Context, round int) error {
			for i := round * checksPerRound; i < (round+1)*checksPerRound; i++ {
				if err := r.Checks[i].measure(ctx, host, head); err != nil {
					return err
				}
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	return cmp.Or(calibration.Save(setup.Path(calibrationFile)), harness.WriteJSON(setup.Path(runsFile), r))
}

func (c *check) measure(ctx context.Context, host layout.Host, head int) error {
	harness.Progress("Running %s on %s", c.Name, c.Layout)
	t, err := c.trial(head)
	if err != nil {
		return err
	}
	warmUp, err := check{Layout: c.Layout, Flags: "--input-len 32 --output-len 3 --num-prompts 1"}.trial(0)
	if err != nil {
		return err
	}
	return host.Run(ctx, t.layout, func(ctx context.Context, cluster layout.Cluster) (err error) {
		if err := cluster.WarmUp(ctx, warmUp.load, 2); err != nil {
			return err
		}
		c.Outcomes, err = cluster.Run(ctx, t.load, loadgen.Options{})
		return cmp.Or(err, harness.AllCompleted(c.Outcomes))
	})
}

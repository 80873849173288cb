// Command failover times how a cluster of one prefill and two decode workers
// recovers from a kill, a freeze, a proxy's restart and a client's hang-up.
// docs/dev/benchmarking.md has its method.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/bench/internal/summary"
	"github.com/baton-serving/baton/internal/load/measure"
)

// timing is one row of the table.
type timing struct {
	name    string
	measure func(*cluster, context.Context) (time.Duration, error)
	// target is for the worst trial. With plusRecompute it is on top of the first row's median.
	target        time.Duration
	plusRecompute bool
}

var timings = []timing{
	{name: "Recomputing the stream's KV, with no fault", measure: (*cluster).recompute},
	{name: "A stream's pause after `kill -9` of its decode worker", measure: (*cluster).pauseAfterKill, target: time.Second, plusRecompute: true},
	{name: "From SIGSTOP of a worker until the proxy drops it", measure: (*cluster).giveUpFrozen, target: 5 * time.Second},
	{name: "From a restarted proxy's listening until all workers have registered", measure: (*cluster).timeProxyRestart, target: time.Second},
	{name: "From a hang-up in prefill until all workers are free", measure: (*cluster).freeInPrefill, target: time.Second},
	{name: "From a hang-up in decode until all workers are free", measure: (*cluster).freeInDecode, target: time.Second},
}

func main() {
	model, trials := harness.ModelFlag(), pflag.Int("trials", 5, "trials of each row")
	rig.Main("failover", func(ctx context.Context, setup harness.Setup, r *rig.Rig) (missed error) {
		if *trials < 1 {
			return fmt.Errorf("--trials must be at least 1, got %d", *trials)
		}
		c, err := startCluster(ctx, r, *model)
		if err != nil {
			return err
		}
		table := summary.Table{Columns: []summary.Column{
			{Label: "Interval"}, {Label: "Median", Unit: "s", Format: "%.2f"}, {Label: "Worst", Unit: "s", Format: "%.2f"},
		}}
		var recompute time.Duration
		for _, row := range timings {
			took, err := row.repeat(ctx, c, *trials)
			if err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
			median, worst := measure.Median(took), slices.Max(took)
			table.Add(row.name, median.Seconds(), worst.Seconds())
			if row.plusRecompute {
				row.target += recompute
			}
			if row.target == 0 {
				recompute = median
			} else if worst > row.target {
				missed = errors.Join(missed, fmt.Errorf("over its target of %.2f s: %s", row.target.Seconds(), row.name))
			}
		}
		return errors.Join(setup.Publish("failover", *model, table), missed)
	})
}

// repeat returns the trials' times. Each trial starts with all workers ready and idle.
func (t timing) repeat(ctx context.Context, c *cluster, trials int) (took []time.Duration, _ error) {
	for range trials {
		if err := c.awaitRest(ctx); err != nil {
			return nil, err
		}
		trial, cancel := context.WithTimeout(ctx, rig.Patience)
		one, err := t.measure(c, trial)
		cancel()
		if err != nil {
			return nil, err
		}
		took = append(took, one)
	}
	return took, nil
}

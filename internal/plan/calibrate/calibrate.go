// Package calibrate owns measuring a host for the planner. It starts a real cluster
// and times steps of known shapes through its proxy, so that each sample includes
// what serving adds to the model's own time, on a CPU and on a GPU alike.
package calibrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
)

const (
	maxStreams = 128
	// Probes double in size until a step takes this long. A worker would cut a
	// prompt of more than twice as much in two.
	streamsLimit = 0.07
	promptLimit  = 0.25
	// The long context is what takes about this many seconds to compute, for each of longStreams.
	longContextSeconds = 2.5
	longStreams        = 4
	maxLongContext     = 8192
)

// Config says what to measure.
type Config struct {
	Host layout.Host
	// Workers is how many the host is divided among, at least 2.
	Workers int
	// Ranks is their tensor-parallel size, where 0 stands for 1.
	Ranks  int
	Rounds int
	// Between, if set, is called after each round but the last, while the cluster idles.
	Between  func(ctx context.Context, round int) error
	Progress io.Writer
}

// Run measures every probe in each round: alone, and with all other workers busy.
func Run(ctx context.Context, cfg Config) (costmodel.Calibration, error) {
	c := costmodel.Calibration{
		FormatVersion: costmodel.FormatVersion, Date: time.Now().UTC().Truncate(time.Second), Model: cfg.Host.Model, Workers: cfg.Workers, Ranks: cfg.Ranks,
		Host: fmt.Sprintf("a host of %d %s cores divided among %d workers", runtime.NumCPU(), runtime.GOARCH, cfg.Workers),
	}
	// The proxy prefers a pair, so the undivided workers are only neighbours.
	cfg.Host.TokenIDs = true
	err := cfg.Host.Run(ctx, layout.Layout{Prefill: 1, Decode: 1, Undivided: cfg.Workers - 2, PrefillTP: cfg.Ranks, DecodeTP: cfg.Ranks}, func(ctx context.Context, cluster layout.Cluster) error {
		p := &prober{
			Cluster: cluster, seed: longStreams,
			prefill: clusterapi.NewClient(cluster.URLOf(discovery.Prefill), ""), decode: clusterapi.NewClient(cluster.URLOf(discovery.Decode), ""),
		}
		fmt.Fprintln(cfg.Progress, "Sizing the probes")
		if err := p.prepare(ctx, &c); err != nil {
			return err
		}
		for round := range cfg.Rounds {
			fmt.Fprintf(cfg.Progress, "Calibrating, round %d of %d\n", round+1, cfg.Rounds)
			samples, err := p.round(ctx, round)
			if err == nil && cfg.Between != nil && round+1 < cfg.Rounds {
				err = cfg.Between(ctx, round)
			}
			c.Samples = append(c.Samples, samples...)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return c, err
}

// prepare reads the limits, picks probes that suit this device, and caches the long contexts.
func (p *prober) prepare(ctx context.Context, c *costmodel.Calibration) (err error) {
	if err := p.readLimits(ctx, c); err != nil {
		return err
	}
	p.room = min(c.MaxModelLen, c.PoolTokens/(2*longStreams)-c.StateTokens)
	if p.room < minRoom {
		return fmt.Errorf("calibration needs a context of %d tokens and a KV pool of %d", minRoom, 2*longStreams*(minRoom+c.StateTokens))
	}
	var largest costmodel.Sample
	p.steps = map[int]time.Duration{}
	if p.streamProbes, _, err = p.sweep(ctx, 1, longStreams, min(maxStreams, c.PoolTokens/(4*maxSteps+2*c.StateTokens)), streamsLimit, func(size int) costmodel.Probe {
		return costmodel.Probe{Streams: size}
	}); err != nil {
		return err
	}
	if p.promptProbes, largest, err = p.sweep(ctx, 4, 16, min(defaults.MaxBatchTokens, p.room/2), promptLimit, func(size int) costmodel.Probe {
		return costmodel.Probe{PromptTokens: size}
	}); err != nil {
		return err
	}
	p.streamProbes = append(p.streamProbes, costmodel.Probe{Streams: longStreams, Long: true})
	p.promptProbes = append(p.promptProbes, costmodel.Probe{PromptTokens: largest.PromptTokens / 2, Long: true})
	affordable := int(float64(largest.PromptTokens) / largest.Seconds * longContextSeconds)
	// A worker keeps no snapshot of a context that is far smaller than its recurrent state.
	affordable = max(affordable, c.StateTokens/8)
	p.longContext = max(4*defaults.BlockSize, min(affordable, maxLongContext, p.room/2)/defaults.BlockSize*defaults.BlockSize)
	moved, err := p.cacheLongContexts(ctx)
	if err != nil {
		return err
	}
	c.KVBytesPerToken = moved / float64(p.longContext+c.StateTokens)
	return p.cutLongContexts(ctx)
}

// sweep doubles a size, up to least in any case, and up to most while steps are shorter than limit.
func (p *prober) sweep(ctx context.Context, size, least, most int, limit float64, shape func(int) costmodel.Probe) (probes []costmodel.Probe, last costmodel.Sample, err error) {
	for ; err == nil && (size <= least || (size <= most && last.Seconds < limit)); size *= 2 {
		if last, err = p.time(ctx, shape(size)); errors.Is(err, errNoOverlap) && size > least {
			return probes, last, nil
		}
		probes = append(probes, shape(size))
	}
	return probes, last, err
}

func (p *prober) readLimits(ctx context.Context, c *costmodel.Calibration) error {
	series, err := p.decode.Metrics(ctx)
	if err != nil {
		return err
	}
	var models struct {
		Data [1]struct {
			MaxModelLen int `json:"max_model_len"`
		}
	}
	err = p.decode.Call(ctx, "/v1/models", nil, &models)
	// This counts on no saving from sliding windows, which short sequences do not get.
	groups := max(1, series.Sum("baton_kv_groups"))
	c.MaxModelLen, c.PoolTokens = models.Data[0].MaxModelLen, int(series.Sum("baton_kv_blocks")/groups)*defaults.BlockSize
	c.StateTokens = int(math.Ceil(series.Sum("baton_kv_state_blocks")/groups)) * defaults.BlockSize
	return err
}

package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/plan/layout"
)

const (
	maxSteps = 100
	// shortAnswer gives a hand-off, and a step to compare it with.
	shortAnswer        = 3
	streamPromptTokens = 2
	// streamTime is about how long a probe of streams runs.
	streamTime = 350 * time.Millisecond
	// minRoom holds a long context and the most steps after it.
	minRoom = 2 * (maxSteps + streamPromptTokens)
)

// prober times steps on a pair: prompts on its prefill worker, and streams on its decode worker.
type prober struct {
	layout.Cluster
	prefill, decode clusterapi.Client

	streamProbes, promptProbes []costmodel.Probe
	// room is the longest sequence that may be used.
	room, longContext int
	// seed is the last that was used. Those below longStreams are the long contexts'.
	seed uint64
	// steps has the last time of a step, by its streams.
	steps map[int]time.Duration
}

// ask is count requests at once. Each has fresh tokens, after its own long context if long.
type ask struct {
	count, fresh, output int
	long                 bool
	cutAfter             time.Duration
}

func (p *prober) send(ctx context.Context, a ask) ([]measure.Outcome, error) {
	var w workload.Workload
	for i := range a.count {
		p.seed++
		prompt := []workload.Span{{Seed: p.seed, Tokens: a.fresh}}
		if a.long {
			prompt = []workload.Span{{Seed: uint64(i), Tokens: p.longContext}, prompt[0]}
		}
		w.Conversations = append(w.Conversations, workload.Conversation{Turns: []workload.Turn{{Prompt: prompt, OutputTokens: a.output}}})
	}
	outcomes, err := p.Run(ctx, w, loadgen.Options{CutAfter: a.cutAfter})
	for _, o := range outcomes {
		if o.Err != "" || (a.cutAfter == 0 && len(o.Gaps) != a.output-1) {
			return nil, fmt.Errorf("a probe got %d of %d tokens: %s", o.OutputTokens, a.output, o.Err)
		}
	}
	return outcomes, err
}

// cacheLongContexts returns the bytes that moved for each.
func (p *prober) cacheLongContexts(ctx context.Context) (float64, error) {
	grown, err := growth(ctx, p.decode, func() error {
		_, err := p.send(ctx, ask{count: longStreams, output: shortAnswer, long: true})
		return err
	})
	if err != nil {
		return 0, err
	}
	bytes := grown("baton_kv_transfer_bytes_total")
	if bytes == 0 {
		return 0, errors.New("no KV moved from prefill to decode")
	}
	return bytes / longStreams, nil
}

// cutLongContexts shortens them to what a prefix hit gives. With recurrent layers, that ends at a snapshot.
func (p *prober) cutLongContexts(ctx context.Context) error {
	outcomes, err := p.send(ctx, ask{count: 1, fresh: 1, output: shortAnswer, long: true})
	if err != nil {
		return err
	}
	if outcomes[0].CachedTokens == 0 {
		return fmt.Errorf("the prefix cache kept none of a context of %d tokens, and calibration needs it", p.longContext)
	}
	p.longContext = outcomes[0].CachedTokens
	return nil
}

// growth tells by how much a worker's counters rose during work.
func growth(ctx context.Context, worker clusterapi.Client, work func() error) (func(name string) float64, error) {
	before, err := worker.Metrics(ctx)
	if err == nil {
		err = work()
	}
	if err != nil {
		return nil, err
	}
	after, err := worker.Metrics(ctx)
	return func(name string) float64 { return after.Sum(name) - before.Sum(name) }, err
}

func (p *prober) time(ctx context.Context, probe costmodel.Probe) (costmodel.Sample, error) {
	if probe.Streams > 0 {
		return p.timeStreams(ctx, probe)
	}
	s, err := p.timePrompt(ctx, probe)
	if errors.Is(err, errContextLost) { // other probes' snapshots can evict it, and this one has put it back
		return p.timePrompt(ctx, probe)
	}
	return s, err
}

var errContextLost = errors.New("calibration needs it all")

// timePrompt splits the time to first token into the worker's own count of the step, and the rest.
func (p *prober) timePrompt(ctx context.Context, probe costmodel.Probe) (s costmodel.Sample, err error) {
	var outcomes []measure.Outcome
	grown, err := growth(ctx, p.prefill, func() (err error) {
		outcomes, err = p.send(ctx, ask{count: 1, fresh: probe.PromptTokens, output: shortAnswer, long: probe.Long})
		return err
	})
	if err != nil {
		return s, err
	}
	o := outcomes[0]
	s = costmodel.Sample{Probe: probe, Context: o.CachedTokens, Seconds: grown("vllm:request_prefill_time_seconds_sum")}
	s.RequestSeconds, s.HandOffSeconds = o.TTFT.Seconds()-s.Seconds, (o.Gaps[0] - o.Gaps[1]).Seconds()
	if probe.Long && o.CachedTokens != p.longContext {
		return s, fmt.Errorf("the prefix cache kept %d of a context of %d tokens, and %w", o.CachedTokens, p.longContext, errContextLost)
	}
	return s, nil
}

// timeStreams tries again, for longer, if the streams were hardly decoded together.
func (p *prober) timeStreams(ctx context.Context, probe costmodel.Probe) (s costmodel.Sample, err error) {
	const stepsToStart, tries = 5, 8
	known := cmp.Or(p.steps[probe.Streams], 2*p.steps[probe.Streams/2])
	limit := streamTime + stepsToStart*known
	for range tries {
		outcomes, err := p.send(ctx, ask{count: probe.Streams, fresh: streamPromptTokens, output: maxSteps, long: probe.Long, cutAfter: limit})
		if err != nil {
			return s, err
		}
		step := sharedGap(outcomes)
		time.Sleep(cmp.Or(step, known)) // a stream that was cut leaves after the step that it is in
		if step > 0 {
			p.steps[probe.Streams] = step
			return costmodel.Sample{Probe: probe, Context: outcomes[0].PromptTokens + outcomes[0].OutputTokens/2, Seconds: step.Seconds()}, nil
		}
		limit *= 2
	}
	return s, errNoOverlap
}

var errNoOverlap = errors.New("streams end faster than they can be started")

// sharedGap is the mean gap between tokens while every stream was being decoded, or 0.
func sharedGap(outcomes []measure.Outcome) time.Duration {
	from, to := time.Duration(0), outcomes[0].Start+outcomes[0].E2E
	for _, o := range outcomes {
		if len(o.Gaps) == 0 {
			return 0
		}
		from, to = max(from, o.Start+o.TTFT+o.Gaps[0]), min(to, o.Start+o.E2E)
	}
	var total, gaps time.Duration
	for _, o := range outcomes {
		at := o.Start + o.TTFT
		for _, gap := range o.Gaps {
			if at >= from && at+gap <= to {
				total, gaps = total+gap, gaps+1
			}
			at += gap
		}
	}
	if int(gaps) < 2*len(outcomes) {
		return 0
	}
	return total / gaps
}

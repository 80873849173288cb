package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
)

func (p *prober) round(ctx context.Context, number int) (samples []costmodel.Sample, err error) {
	timeAll := func(probes []costmodel.Probe, crowded bool) error {
		for _, probe := range probes {
			s, err := p.time(ctx, probe)
			if errors.Is(err, errNoOverlap) && probe.Streams > longStreams {
				continue // the curve goes on from the smaller probes
			}
			s.Round, s.Crowded = number, crowded
			if err != nil {
				return err
			}
			samples = append(samples, s)
		}
		return nil
	}
	for role, probes := range map[discovery.Role][]costmodel.Probe{discovery.Decode: p.streamProbes, discovery.Prefill: p.promptProbes} {
		if err := timeAll(probes, false); err != nil {
			return nil, err
		}
		if err := p.whileOthersWork(ctx, role, func() error { return timeAll(probes, true) }); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

// whileOthersWork keeps every worker but those of one role busy, with prompts and
// streams in turn. The prompts are shorter than a block, so they evict nothing.
func (p *prober) whileOthersWork(ctx context.Context, role discovery.Role, work func() error) error {
	chore := workload.Conversation{Turns: []workload.Turn{{Prompt: []workload.Span{{Tokens: defaults.BlockSize - 4}}, OutputTokens: 3}}}
	done := make(chan struct{})
	var others errgroup.Group
	for _, w := range p.Workers {
		if w.Role == string(role) {
			continue
		}
		server, err := loadgen.Connect(ctx, loadgen.Config{BaseURL: "http://" + w.HTTPAddress, TokenIDs: true})
		others.Go(func() error {
			if err != nil {
				return err
			}
			defer server.Close()
			return repeatUntil(ctx, done, server, chore)
		})
	}
	err := work()
	close(done)
	return cmp.Or(err, others.Wait())
}

func repeatUntil(ctx context.Context, done <-chan struct{}, server *loadgen.Server, chore workload.Conversation) error {
	for {
		outcomes, err := server.Run(ctx, workload.Workload{Conversations: []workload.Conversation{chore}}, loadgen.Options{})
		if err != nil {
			return err
		}
		if cause := outcomes[0].Err; cause != "" {
			return fmt.Errorf("a neighbour's load failed: %s", cause)
		}
		select {
		case <-done:
			return nil
		default:
		}
	}
}

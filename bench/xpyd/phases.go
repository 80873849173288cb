package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
)

// phases is where the mean request's time goes, in milliseconds.
type phases struct {
	Queue   float64 `json:"queue_ms"`
	Prefill float64 `json:"prefill_ms"`
	// Transfer is from the first token until decode computes: what the hand-off did not
	// hide behind prefill, and the wait for decode's next step.
	Transfer float64 `json:"transfer_ms"`
	Decode   float64 `json:"decode_ms"`
	// Other is the rest of what the client saw: proxy, network and tokenizer.
	Other float64 `json:"other_ms"`
}

type meter struct {
	role discovery.Role
	clusterapi.Client
}

// meters are the /metrics of a cluster's workers.
type meters []meter

func metersOf(workers []clusterapi.Worker, scheme string) (m meters) {
	for _, w := range workers {
		m = append(m, meter{discovery.Role(w.Role), clusterapi.NewClient(scheme+"://"+w.HTTPAddress, "")})
	}
	return m
}

// totals are the seconds that all requests so far spent in each phase.
type totals struct{ requests, queue, prefill, transfer, decode float64 }

func (m meters) read(ctx context.Context) (t totals, err error) {
	for _, worker := range m {
		series, err := worker.Metrics(ctx)
		if err == nil {
			err = t.add(worker.role, series)
		}
		if err != nil {
			return t, err
		}
	}
	return t, nil
}

func (t *totals) add(role discovery.Role, series clusterapi.Series) error {
	seconds := func(phase string) float64 { return series.Sum("vllm:request_" + phase + "_time_seconds_sum") }
	switch role {
	case discovery.Decode:
		// Both legs start at once, so decode's wait includes all of prefill's leg.
		t.transfer += seconds("queue")
		t.decode += seconds("inference")
		return nil
	case discovery.Prefill:
		t.transfer -= seconds("queue") + seconds("prefill")
	case discovery.Undivided:
	default:
		return fmt.Errorf("a worker with the role %q counts both legs in the same metrics", role)
	}
	t.requests += series.Sum("vllm:request_prefill_time_seconds_count")
	t.queue += seconds("queue")
	t.prefill += seconds("prefill")
	t.decode += seconds("decode")
	return nil
}

func (m meters) since(ctx context.Context, before totals, meanMs float64) (*phases, error) {
	after, err := m.read(ctx)
	if err != nil {
		return nil, err
	}
	return between(before, after, meanMs)
}

func between(before, after totals, meanMs float64) (*phases, error) {
	requests := after.requests - before.requests
	if requests <= 0 {
		return nil, errors.New("the workers' metrics count no requests")
	}
	mean := func(from, to float64) float64 { return max(0, 1000*(to-from)/requests) }
	p := &phases{
		Queue: mean(before.queue, after.queue), Prefill: mean(before.prefill, after.prefill),
		Transfer: mean(before.transfer, after.transfer), Decode: mean(before.decode, after.decode),
	}
	p.Other = max(0, meanMs-p.Queue-p.Prefill-p.Transfer-p.Decode)
	return p, nil
}

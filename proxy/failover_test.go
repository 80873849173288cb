package proxy_test

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/request"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy"
)

const poison = 13

func diesOfPoison(ctx context.Context, w *scripted, start *pb.Start, _ int) error {
	if start.GetPrompt()[0] == poison {
		return w.die(ctx)
	}
	return nil
}

func TestARequestThatKillsWorkersIsStopped(t *testing.T) {
	t.Parallel()
	f := startProxy(t, proxy.Config{ResumeTimeout: 2 * time.Second}, startWorkers(t, 6, diesOfPoison)...)
	for range 3 { // as a client that retries would
		f.expect(f.ask(poison, 5), "503 Service Unavailable: 3 workers in a row died")
	}
	f.await(3, "baton_proxy_workers")
	f.await(3, "baton_proxy_refusals_total", `reason="kills_workers"`)
	reply, err := http.Post(f.URL+"/v1/completions", "application/json", strings.NewReader(`{"prompt":[13],"max_tokens":5}`)) //nolint:noctx // it is refused at once
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	if seconds, _ := strconv.Atoi(reply.Header.Get("Retry-After")); seconds < 2 || seconds > 30 {
		t.Errorf("Retry-After is %q, want what is left of 30 s", reply.Header.Get("Retry-After"))
	}
	f.expect(f.ask(1, 5), "")
}

func TestBrokenCallsToWorkersThatLiveAreNotHeldAgainstARequest(t *testing.T) {
	t.Parallel()
	for _, workers := range []int{2, 4} {
		f := startProxy(t, proxy.Config{}, startWorkers(t, workers, func(_ context.Context, _ *scripted, start *pb.Start, _ int) error {
			if start.GetAttempt() < 4 {
				return rpc.StatusOf(request.Errorf(request.KindUnavailable, "connection reset"))
			}
			return nil
		})...)
		f.expect(f.ask(1, 5), "")
		f.await(4, "baton_proxy_retries_total")
		f.await(0, "baton_proxy_refusals_total")
	}
}

func TestASuspectIsNotGivenTheLastWorker(t *testing.T) {
	t.Parallel()
	f := startProxy(t, proxy.Config{ResumeTimeout: 200 * time.Millisecond}, startWorkers(t, 3, diesOfPoison)...)
	f.expect(f.ask(poison, 5), "503")
	f.expect(f.ask(1, 5), "")
}

func TestAStreamThatMakesHeadwayOutlivesAnyNumberOfWorkers(t *testing.T) {
	t.Parallel()
	f := startProxy(t, proxy.Config{}, startWorkers(t, 13, func(_ context.Context, _ *scripted, start *pb.Start, position int) error {
		if position == len(start.GetOutput())+20 {
			return rpc.StatusOf(request.Errorf(request.KindUnavailable, "the engine failed"))
		}
		return nil
	})...)
	f.expect(f.ask(1, 250), "")
	f.await(12, "baton_proxy_retries_total", `cause="worker_lost"`)
}

func TestWhatIsRetried(t *testing.T) {
	t.Parallel()
	for kind, want := range map[request.Kind]struct {
		status  string
		workers int
		retries float64
	}{
		request.KindInvalid:    {"400", 2, 0},
		request.KindInternal:   {"500", 2, 0},
		request.KindAborted:    {"499", 2, 0},
		request.KindOverloaded: {"429", 2, 1},
		request.KindDraining:   {"no worker is ready", 9, 8},
	} {
		f := startProxy(t, proxy.Config{ResumeTimeout: 100 * time.Millisecond}, startWorkers(t, want.workers, func(context.Context, *scripted, *pb.Start, int) error {
			return rpc.StatusOf(request.Errorf(kind, "no"))
		})...)
		f.expect(f.ask(1, 5), want.status)
		f.await(want.retries, "baton_proxy_retries_total")
	}
}

// The worker's report comes by another call, and may be late. Here it never comes.
func TestAWorkerThatEndsACallAsDrainingGetsNoOther(t *testing.T) {
	t.Parallel()
	leaving := startWorker(t, "undivided", func(context.Context, *scripted, *pb.Start, int) error {
		return rpc.StatusOf(request.Errorf(request.KindDraining, "the worker is shutting down"))
	})
	decodeLeg := startWorker(t, "undivided", healthy)
	f := startProxy(t, proxy.Config{ResumeTimeout: time.Minute}, leaving, decodeLeg)
	decodeLeg.cordon(true)
	f.await(1, "baton_proxy_workers")
	answered := make(chan error, 1)
	go func() { answered <- f.ask(1, 5) }()
	f.await(0, "baton_proxy_workers")
	decodeLeg.cordon(false)
	f.expect(<-answered, "")
	f.await(1, "baton_proxy_retries_total")
}

func TestAStalledEngineIsGivenUpAndASlowOneIsNot(t *testing.T) {
	t.Parallel()
	var stalled atomic.Bool
	f := startProxy(t, proxy.Config{StallTimeout: time.Second}, startWorkers(t, 2, func(ctx context.Context, w *scripted, _ *pb.Start, position int) error {
		if position == 2 && stalled.CompareAndSwap(false, true) {
			w.report(func(status *pb.Status) { status.Busy = true })
			<-ctx.Done()
			w.report(func(status *pb.Status) { status.Busy = false })
			return ctx.Err()
		}
		if position == 3 {
			w.compute(true)
			time.Sleep(2 * time.Second) // twice the limit, for one token
			w.compute(false)
		}
		return nil
	})...)
	f.expect(f.ask(1, 5), "")
	f.await(1, "baton_proxy_worker_departures_total", `cause="stalled"`)
	f.await(1, "baton_proxy_retries_total")
}

func TestStreamsResumeAFewAtATime(t *testing.T) {
	t.Parallel()
	const streams, limit = 20, 3
	doomed := startWorker(t, "undivided", func(ctx context.Context, _ *scripted, _ *pb.Start, position int) error {
		if position == 2 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	var arrived atomic.Int64
	proceed := make(chan struct{})
	survivor := startWorker(t, "undivided", func(_ context.Context, _ *scripted, start *pb.Start, position int) error {
		if position == len(start.GetOutput()) {
			arrived.Add(1)
			<-proceed
		}
		return nil
	})
	f := startProxy(t, proxy.Config{MaxResuming: limit}, doomed, survivor)
	survivor.cordon(true)
	f.await(1, "baton_proxy_workers")
	var clients sync.WaitGroup
	for i := range streams {
		clients.Go(func() { f.expect(f.ask(100+i, 5), "") })
	}
	f.await(streams, "baton_proxy_inter_token_latency_seconds_count")
	doomed.server.Stop()
	f.await(streams, "baton_proxy_requests_resuming")
	survivor.cordon(false)
	f.await(limit, "baton_proxy_retries_total")
	time.Sleep(200 * time.Millisecond)
	if got := arrived.Load(); got > limit {
		t.Errorf("%d streams are being computed again at once, want %d", got, limit)
	}
	close(proceed)
	clients.Wait()
	f.await(0, "baton_proxy_requests_resuming")
}

func TestManyChoicesKillNoMoreWorkersThanOne(t *testing.T) {
	t.Parallel()
	started, proceed := context.WithCancel(t.Context())
	defer proceed()
	f := startProxy(t, proxy.Config{ResumeTimeout: time.Second}, startWorkers(t, 8, func(ctx context.Context, w *scripted, _ *pb.Start, position int) error {
		if position < 3 {
			return nil
		}
		<-started.Done()
		return w.die(ctx)
	})...)
	answered := make(chan error, 1)
	go func() { answered <- f.ask(poison, 9, `"n":24`) }()
	f.await(24*2, "baton_proxy_inter_token_latency_seconds_count")
	proceed()
	f.expect(<-answered, "3 workers in a row died")
	f.await(5, "baton_proxy_workers")
}

func TestBystandersOutliveARequestThatKillsWorkers(t *testing.T) {
	t.Parallel()
	const bystanders = 6
	workers := startWorkers(t, 4, func(ctx context.Context, w *scripted, start *pb.Start, position int) error {
		time.Sleep(30 * time.Millisecond)
		return diesOfPoison(ctx, w, start, position)
	})
	for i, w := range workers { // so that all go to the same one
		w.report(func(status *pb.Status) { status.Load = &pb.Load{Running: uint32(100 * i)} })
	}
	f := startProxy(t, proxy.Config{ResumeTimeout: 3 * time.Second}, workers...)
	var clients sync.WaitGroup
	for i := range bystanders {
		clients.Go(func() { f.expect(f.ask(100+i, 60), "") })
	}
	f.await(bystanders, "baton_proxy_time_to_first_token_seconds_count")
	f.expect(f.ask(poison, 5), "3 workers in a row died")
	clients.Wait()
}

func TestDeathsWithTokensBetweenThemMakeNoSuspect(t *testing.T) {
	t.Parallel()
	const deaths, tokensEach = 2, 8
	tokensAreOut := make(chan struct{}, deaths)
	defer close(tokensAreOut)
	f := startProxy(t, proxy.Config{}, startWorkers(t, deaths+1, func(ctx context.Context, w *scripted, start *pb.Start, position int) error {
		if start.GetAttempt() < deaths && position == len(start.GetOutput())+tokensEach {
			<-tokensAreOut
			return w.die(ctx)
		}
		return nil
	})...)
	answered := make(chan error, 1)
	go func() { answered <- f.ask(1, 30) }()
	for death := 1.0; death <= deaths; death++ {
		f.await(death*tokensEach-1, "baton_proxy_inter_token_latency_seconds_count")
		tokensAreOut <- struct{}{}
	}
	f.expect(<-answered, "")
}

func TestAStalledWorkerStaysOutUntilItMoves(t *testing.T) {
	t.Parallel()
	w := startWorker(t, "undivided", healthy)
	f := startProxy(t, proxy.Config{StallTimeout: 200 * time.Millisecond}, w)
	w.report(func(status *pb.Status) { status.Busy = true })
	f.await(1, "baton_proxy_worker_departures_total")
	time.Sleep(time.Second)
	f.await(1, "baton_proxy_worker_departures_total")
	f.expect(f.ask(1, 1), "503")
	w.report(func(status *pb.Status) { status.Busy = false })
	f.await(1, "baton_proxy_workers")
}

func TestAModelThatIsDownIsUnavailableAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	workers := startWorkers(t, 3, func(ctx context.Context, _ *scripted, start *pb.Start, position int) error {
		if start.GetAttempt() == 0 && position == 1 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	lone, first, second := workers[0], workers[1], workers[2]
	lone.model.name = "lone"
	f := startProxy(t, proxy.Config{MaxResuming: 1, ResumeTimeout: time.Hour}, workers...)
	second.cordon(true)
	f.await(2, "baton_proxy_workers")
	answered := make(chan error, 2)
	for _, model := range []string{`"model":"lone"`, `"model":"m"`} {
		go func() { answered <- f.ask(1, 5, model) }()
	}
	f.await(2, "baton_proxy_time_to_first_token_seconds_count")
	lone.server.Stop()
	f.await(1, "baton_proxy_requests_resuming")
	second.cordon(false)
	first.server.Stop()
	f.expect(<-answered, "")
	f.expect(f.ask(1, 1, `"model":"lone"`), "503")
	f.expect(f.ask(1, 1, `"model":"never"`), "404")
}

func TestAllChoicesFollowAPromptToNewWeights(t *testing.T) {
	t.Parallel()
	fresh := startWorker(t, "undivided", healthy)
	old := startWorker(t, "undivided", func(ctx context.Context, w *scripted, _ *pb.Start, _ int) error {
		fresh.cordon(false)
		return w.die(ctx)
	})
	old.model.fingerprint = "old"
	f := startProxy(t, proxy.Config{}, old, fresh)
	fresh.cordon(true)
	f.await(1, "baton_proxy_workers")
	f.expect(f.ask(1, 3, `"n":2`), "")
}

func TestAStreamMovesOnlyToAWorkerThatComputesTheSameModel(t *testing.T) {
	t.Parallel()
	for name, decodeLeg := range map[string]struct {
		format  *pb.KVFormat
		failure string
	}{
		"another block size": {&pb.KVFormat{WeightDtype: "float16", BlockSize: 32}, ""},
		"another dtype":      {&pb.KVFormat{WeightDtype: "float32", BlockSize: 16}, "no worker is ready"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ready := make(chan struct{})
			first := startWorker(t, "undivided", func(ctx context.Context, w *scripted, _ *pb.Start, position int) error {
				if position == 2 {
					<-ready
					return w.die(ctx)
				}
				return nil
			})
			second := startWorker(t, "undivided", healthy)
			first.format, second.format = &pb.KVFormat{WeightDtype: "float16", BlockSize: 16}, decodeLeg.format
			f := startProxy(t, proxy.Config{ResumeTimeout: 100 * time.Millisecond}, first, second)
			second.cordon(true)
			f.await(1, "baton_proxy_workers")
			answered := make(chan error)
			go func() { answered <- f.ask(1, 5) }()
			f.await(1, "baton_proxy_time_to_first_token_seconds_count")
			second.cordon(false)
			f.await(2, "baton_proxy_workers")
			close(ready)
			f.expect(<-answered, decodeLeg.failure)
		})
	}
}

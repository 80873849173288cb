package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/baton-serving/baton/internal/cluster/trust"
	pb "github.com/baton-serving/baton/proto"
)

const fetchTrace = "44444444444444444444444444444444"

// generate has a worker compute one token of a prompt, as a proxy would that names these holders of all of it.
func (p *process) generate(prompt []int, salt string, holders ...*process) *pb.Token {
	p.t.Helper()
	start := &pb.Start{ExternalId: "a", Name: "a", MaxTokens: 1, CacheSalt: salt, Sampling: &pb.Sampling{TopP: 1, RepetitionPenalty: 1, Logprobs: true}}
	start.Traceparent = "00-" + fetchTrace + "-" + callerSpan + "-01"
	for _, id := range prompt {
		start.Prompt = append(start.Prompt, int32(id))
	}
	for _, holder := range holders {
		start.Holders = append(start.Holders, &pb.Holder{GrpcAddress: holder.grpcAddress(), Tokens: uint32(len(prompt))})
	}
	return p.firstToken(p.t.Context(), start)
}

func TestAFetchThatFailsOnlyCostsTime(t *testing.T) {
	t.Parallel()
	traces := startCollector(t)
	s := setup{}.withClusterKey(ourKey).withEnv("OTEL_BSP_SCHEDULE_DELAY=20").withFlags("--role", "both", "--otlp-traces-endpoint", traces.byHTTP)
	holder, worker, other := s.launchWorker(t), s.launchWorker(t), s.launchWorker(t, "--kv-cache-dtype", "fp8")
	holder, worker, other = holder.ready(), worker.ready(), other.ready()
	seed := uint64(0)
	// expect has holder compute the first held tokens of a new prompt, and then sends all of it to worker.
	expect := func(held, fetched int, salt, outcome string, trouble func(), holders ...*process) {
		t.Helper()
		seed++
		prompt, before := tokens(seed, 100), worker.metric("baton_kv_loads_total", `outcome="`+outcome+`"`)
		want := worker.generate(prompt, "cold")
		holder.generate(prompt[:held], "")
		other.generate(prompt, "")
		trouble()
		want.CachedTokens, want.Sources = uint32(fetched), &pb.PromptSources{Peer: uint32(fetched), Computed: uint32(len(prompt) - fetched)}
		if diff := cmp.Diff(want, worker.generate(prompt, salt, holders...), protocmp.Transform()); diff != "" {
			t.Errorf("with a load that ends as %s (-want +got):\n%s", outcome, diff)
		}
		worker.awaitMetric(before+1, "baton_kv_loads_total", `outcome="`+outcome+`"`)
	}
	nothing := func() {}
	expect(100, 96, "", "ok", nothing, holder)
	eventually(t, func() error {
		paths, attributes := traces.paths(fetchTrace)
		if !slices.Contains(paths, callerSpan+"/whole request/load") || !slices.Contains(attributes, "baton.prompt.peer=96") {
			return fmt.Errorf("no trace shows the fetch: there are the spans %q with %q", paths, attributes)
		}
		return nil
	})
	expect(40, 32, "", "ok", nothing, holder) // a stale report
	expect(100, 0, "another tenant", "missed", nothing, holder)
	expect(100, 96, "", "failed", nothing, other, holder)
	worker.awaitLog("WARN", "a load of cached KV failed", "differs")

	lend := func(key trust.Key, ask *pb.LendRequest) codes.Code {
		answers, err := pb.NewFetchClient(holder.dial(t.Context(), key)).Lend(t.Context(), ask)
		if err == nil {
			_, err = answers.Recv()
		}
		return status.Code(err)
	}
	good := &pb.LendRequest{TransferId: "a", Names: [][]byte{make([]byte, 32)}}
	got := []codes.Code{
		lend(ourKey, good), lend(otherKey, good), lend(trust.Key{}, good),
		lend(ourKey, &pb.LendRequest{TransferId: "a", Names: [][]byte{{1}}}), lend(ourKey, &pb.LendRequest{TransferId: "a", Names: good.GetNames(), First: 1}),
	}
	if want := []codes.Code{codes.OK, codes.Unavailable, codes.Unavailable, codes.InvalidArgument, codes.InvalidArgument}; !slices.Equal(got, want) {
		t.Errorf("calls to lend ended with %v, want %v", got, want)
	}

	expect(100, 0, "", "expired", func() { holder.signal(syscall.SIGSTOP) }, holder)
	holder.signal(syscall.SIGCONT)
	awaitClean(holder, worker, other)
	if handOffs := worker.metric("baton_kv_transfers_total") + holder.metric("baton_kv_transfers_total"); handOffs != 0 {
		t.Errorf("%v fetches were counted as hand-offs", handOffs)
	}
}

func TestCachedKVOutlivesItsWorkers(t *testing.T) {
	t.Parallel()
	request := longStream.with(body{"max_tokens": heldLength})
	c := startCluster(t, setup{}, holdable.withFlags("--drain-timeout", "0s"))
	want := c.prefill.mustPost(request.with(body{"cache_salt": "apart"}))
	c.decode.hold()
	running := c.proxy.openHeld(request)

	// Of the stream's output, only the worker that is about to drain has the KV.
	spare := setup{}.join(c.proxy, "decode")
	c.proxy.awaitWorkers(c.prefill, c.decode, spare)
	spare.awaitLog("warmed up from peers")
	f := fleet{T: t, workers: []*process{c.prefill, spare}}
	before := f.promptTokens("computed")
	c.decode.terminate()
	if err := running.finish().differsFrom(want); err != nil {
		t.Error(err)
	}
	if computed := f.promptTokens("computed") - before; computed > blockTokens {
		t.Errorf("%d tokens were computed to resume the stream", computed)
	}
	<-c.decode.Exited()

	prompt := tokens(2, 100)
	c.prefill.generate(prompt, "")
	c.prefill.terminate()
	<-c.prefill.Exited()
	if got := spare.generate(prompt, "").GetSources(); got.GetCache() != 96 {
		t.Errorf("after a drain, the survivor's prompt came from %v", got)
	}
}

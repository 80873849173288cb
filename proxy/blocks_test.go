package proxy_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy"
)

func (w *scripted) WatchBlocks(ask *pb.WatchBlocksRequest, stream pb.Control_WatchBlocksServer) error {
	if w.blocks == nil {
		return w.UnimplementedControlServer.WatchBlocks(ask, stream)
	}
	for {
		select {
		case report := <-w.blocks:
			if err := stream.Send(report); err != nil {
				return err
			}
		case <-stream.Context().Done():
			return nil
		}
	}
}

// snapshotOf reports a prefix in blocks of one token.
func snapshotOf(numerics string, tokens ...int32) *pb.BlockReport {
	report := &pb.BlockReport{Begins: &pb.BlockSnapshot{Windows: []uint32{0}, Numerics: numerics, Fetches: true}, Completes: true}
	name := blockname.Root([32]byte{}, "")
	for _, token := range tokens {
		name = name.Extend([]int32{token})
		report.Keys, report.Media = append(report.Keys, uint64(name.Key())), append(report.Media, byte(blockname.Pool))
	}
	return report
}

func startReporter(t *testing.T, before script, first *pb.BlockReport) *scripted {
	t.Helper()
	w := startWorker(t, "undivided", before)
	w.format, w.blocks = &pb.KVFormat{BlockSize: 1}, make(chan *pb.BlockReport, 1)
	w.blocks <- first
	return w
}

func TestAFailoverIsToldOfTheSurvivorsThatHoldItsTokens(t *testing.T) {
	t.Parallel()
	resumed := make(chan *pb.Start, 1)
	dying := startReporter(t, func(ctx context.Context, w *scripted, _ *pb.Start, position int) error {
		if position == 3 {
			return w.die(ctx)
		}
		return nil
	}, snapshotOf("a", 1, 3, 4))
	heir := startReporter(t, func(_ context.Context, _ *scripted, start *pb.Start, position int) error {
		if position == 4 {
			resumed <- start
		}
		return nil
	}, snapshotOf("a"))
	draining := startReporter(t, healthy, snapshotOf("a", 1))
	otherNumerics := startReporter(t, healthy, snapshotOf("b", 1))
	otherFormat := startReporter(t, healthy, snapshotOf("a", 1))
	otherFormat.format.Layout = "other"
	f := startProxy(t, proxy.Config{}, dying, heir, draining, otherNumerics, otherFormat)
	draining.report(func(status *pb.Status) { status.Draining = true })
	otherNumerics.cordon(true)
	otherFormat.cordon(true)
	// An undivided worker is preferred to half a pair.
	heir.report(func(status *pb.Status) { status.Role = "decode" })
	f.await(1, "baton_proxy_workers", `role="decode"`)
	f.await(2, "baton_proxy_workers")

	f.expect(f.ask(1, 5), "")
	var got []string
	for _, holder := range (<-resumed).GetHolders() {
		got = append(got, fmt.Sprint(holder.GetGrpcAddress(), " ", holder.GetTokens()))
	}
	if want := []string{draining.address + " 1"}; !slices.Equal(got, want) {
		t.Errorf("the holders are %q, want %q", got, want)
	}
	f.await(1, "baton_proxy_kv_index_blocks")
}

func TestASnapshotReplacesWhatWasKnownAndABadReportCostsNoAnswer(t *testing.T) {
	t.Parallel()
	w := startReporter(t, healthy, snapshotOf("a", 1, 2, 3))
	f := startProxy(t, proxy.Config{}, w)
	f.await(3, "baton_proxy_kv_index_blocks")
	w.blocks <- snapshotOf("a", 7)
	f.await(1, "baton_proxy_kv_index_blocks")
	f.await(2, "baton_proxy_kv_snapshots_total")
	w.blocks <- &pb.BlockReport{Keys: []uint64{1}}
	f.await(0, "baton_proxy_kv_index_blocks")
	f.expect(f.ask(7, 2), "")
}

package nccl_test

import (
	"context"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
	"github.com/baton-serving/baton/internal/nvidia/nccl"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// aWhile is how long a test waits to see that something does not happen.
const aWhile = 150 * time.Millisecond

type rank struct {
	*gputest.GPU
	*nccl.Comm
	library *nccl.Library
	config  nccl.Config
}

func load(t *testing.T) *nccl.Library {
	t.Helper()
	standin.Use(t)
	library, err := nccl.Load()
	gputest.OK(t, err)
	return library
}

func newID(t *testing.T) nccl.UniqueID {
	t.Helper()
	id, err := load(t).NewUniqueID()
	gputest.OK(t, err)
	return id
}

func newRank(t *testing.T, id nccl.UniqueID, number, device int) *rank {
	t.Helper()
	gpu := gputest.Open(t, device)
	return &rank{GPU: gpu, library: load(t), config: nccl.Config{
		ID: id, Rank: number, MaxCTAs: 4, GPU: gpu.Context, Stream: gpu.Stream, Scratch: gpu.Alloc(nccl.ScratchBytes),
	}}
}

func (r *rank) connect(ctx context.Context, t *testing.T) (err error) {
	if r.Comm, err = r.library.Connect(ctx, r.config); err == nil {
		t.Cleanup(func() { gputest.OK(t, r.Abort(gputest.Deadline(t))) })
	}
	return err
}

// finish waits for the rank's transfers.
func (r *rank) finish(ctx context.Context) error { return r.Wait(ctx, r.Stream.Done) }

// both runs f for two ranks at once.
func both(f func(number int) error) []error {
	errs := make([]error, 2)
	var group sync.WaitGroup
	for number := range errs {
		group.Go(func() { errs[number] = f(number) })
	}
	group.Wait()
	return errs
}

func connectedPair(t *testing.T) (a, b *rank) {
	t.Helper()
	gputest.Open(t, 1) // skips before an id is made
	id, ctx := newID(t), gputest.Deadline(t)
	ranks := []*rank{newRank(t, id, 0, 0), newRank(t, id, 1, 1)}
	gputest.OK(t, both(func(number int) error { return ranks[number].connect(ctx, t) })...)
	return ranks[0], ranks[1]
}

// startPeer runs the test again, as rank 1 of id; see peerID.
func startPeer(t *testing.T, id nccl.UniqueID, env ...string) *exec.Cmd {
	t.Helper()
	peer := standin.Child(t, append(env, "PEER_ID="+hex.EncodeToString(id[:]))...)
	peer.Stdout, peer.Stderr = t.Output(), t.Output()
	gputest.OK(t, peer.Start())
	return peer
}

func peerID(t *testing.T) nccl.UniqueID {
	id, err := hex.DecodeString(os.Getenv("PEER_ID"))
	gputest.OK(t, err)
	return nccl.UniqueID(id)
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data) // it never fails
	return data
}

func TestLoadSaysWhyItFails(t *testing.T) {
	for name, test := range map[string]struct{ variable, want string }{
		"no file":         {"BATON_LIBNCCL=/missing/libnccl.so.2", "no NCCL: BATON_LIBNCCL: /missing"},
		"another library": {"BATON_LIBNCCL=libm.so.6", "has no ncclGetVersion"},
		"old":             {"STANDIN_NCCL_VERSION=21701", "is 2.17.1, and Baton needs 2.18.0"},
		"very old":        {"STANDIN_NCCL_VERSION=2708", "is 2.7.8"},
		"blocking":        {"NCCL_COMM_BLOCKING=1", "unset it"},
	} {
		t.Run(name, func(t *testing.T) {
			standin.Isolate(t, []string{test.variable}, func() {
				if _, err := nccl.Load(); err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want %q", err, test.want)
				}
			})
		})
	}
}

func TestIDsDifferAndChildrenInheritNoLog(t *testing.T) {
	before := os.Getenv("NCCL_DEBUG_FILE")
	if first, second := newID(t), newID(t); first == second {
		t.Errorf("two ids are both %x", first)
	}
	if after := os.Getenv("NCCL_DEBUG_FILE"); after != before || strings.HasPrefix(after, "/proc/self") {
		t.Errorf("children would inherit NCCL_DEBUG_FILE=%s", after)
	}
	t.Logf("NCCL %v at %s", load(t).Version, load(t).Path)
}

func TestTransfersMatchInOrderBothWays(t *testing.T) {
	a, b := connectedPair(t)
	ctx := gputest.Deadline(t)
	large, small := noise(3<<20+1), noise(5)
	src, dst := a.Upload(append(large, small...)), b.Alloc(int64(len(large)+len(small)))
	echo, split := a.Alloc(5), int64(len(large))
	gputest.OK(t, a.Send(ctx, src, split), a.Send(ctx, src.Add(split), 5), a.Recv(ctx, echo, 5))
	gputest.OK(t, b.Recv(ctx, dst, split), b.Recv(ctx, dst.Add(split), 5), b.Send(ctx, dst.Add(split), 5))
	gputest.OK(t, both(func(number int) error { return []*rank{a, b}[number].finish(ctx) })...)
	b.Expect(dst, large)
	a.Expect(echo, small)

	gputest.OK(t, both(func(number int) error { return []*rank{a, b}[number].Destroy(ctx) })...)
	gputest.Fails(t, a.Send(ctx, src, 1), nccl.ErrClosed)
}

// The peer claims another host, which is how two ranks share the only GPU.
func TestAKilledPeerIsEscapedByAbort(t *testing.T) {
	ctx, data := gputest.Deadline(t), noise(1<<20)
	if standin.IsChild() {
		peer := newRank(t, peerID(t), 1, 0)
		src := peer.Upload(data)
		gputest.OK(t, peer.connect(ctx, t))
		gputest.OK(t, peer.Send(ctx, src, int64(len(data))), peer.finish(ctx))
		<-ctx.Done()
		return
	}
	own := newRank(t, newID(t), 0, 0)
	dst := own.Alloc(int64(len(data)))
	peer := startPeer(t, own.config.ID, "NCCL_HOSTID=elsewhere")
	gputest.OK(t, own.connect(ctx, t))
	logIsRead := os.Getenv("NCCL_DEBUG") == "" || os.Getenv("NCCL_DEBUG") == "INFO" && os.Getenv("NCCL_DEBUG_FILE") != ""
	if transport := own.Transport(); !strings.HasPrefix(string(transport), "NET/") && logIsRead {
		t.Errorf("transport %q between two hosts", transport)
	}
	gputest.OK(t, own.Recv(ctx, dst, int64(len(data))), own.finish(ctx))
	own.Expect(dst, data)

	gputest.OK(t, own.Recv(ctx, dst, 1), peer.Process.Kill())
	_ = peer.Wait() // it reports the kill
	err := own.finish(gputest.Timeout(t, aWhile))
	if !standin.Real() {
		gputest.Fails(t, err, context.DeadlineExceeded)
		gputest.OK(t, own.Err())
	} else if err == nil { // real sockets may notice the death
		t.Error("received from a dead peer")
	}
	gputest.OK(t, own.Abort(ctx), own.Stream.Wait(ctx))
	gputest.Fails(t, own.finish(ctx), nccl.ErrClosed)
}

func TestTheTransportIsReported(t *testing.T) {
	for name, test := range map[string]struct {
		env  []string
		want nccl.Transport
	}{
		"by default":     {nil, nccl.TransportP2P},
		"without P2P":    {[]string{"NCCL_P2P_DISABLE=1"}, nccl.TransportSHM},
		"without either": {[]string{"NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1"}, nccl.TransportSocket},
		"user's level":   {[]string{"NCCL_DEBUG=WARN"}, nccl.TransportUnknown},
		"user's stdout":  {[]string{"NCCL_DEBUG=INFO"}, nccl.TransportUnknown},
		"user's file":    {[]string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_FILE=" + filepath.Join(t.TempDir(), "%h.%p")}, nccl.TransportP2P},
	} {
		t.Run(name, func(t *testing.T) {
			standin.Isolate(t, append([]string{"NCCL_DEBUG=", "NCCL_DEBUG_FILE="}, test.env...), func() {
				if a, b := connectedPair(t); a.Transport() != test.want || b.Transport() != test.want {
					t.Errorf("got %q and %q, want %q", a.Transport(), b.Transport(), test.want)
				}
			})
		})
	}
}

func TestTwoRanksCannotShareAGPU(t *testing.T) {
	id, ctx := newID(t), gputest.Deadline(t)
	ranks := []*rank{newRank(t, id, 0, 0), newRank(t, id, 1, 0)}
	for _, err := range both(func(number int) error { return ranks[number].connect(ctx, t) }) {
		if gputest.Fails(t, err, nccl.ErrInvalidUsage); !standin.Real() && !strings.Contains(err.Error(), "Duplicate GPU detected") {
			t.Errorf("the cause is missing from %q", err)
		}
	}
}

func TestConnectGivesUpOnAnAbsentPeer(t *testing.T) {
	err := newRank(t, newID(t), 0, 0).connect(gputest.Timeout(t, aWhile), t)
	if gputest.Fails(t, err, context.DeadlineExceeded); errors.Is(err, nccl.ErrStuck) {
		t.Error(err)
	}
}

func TestKernelsAreLoadedWithoutAPeer(t *testing.T) {
	library := load(t)
	gputest.OK(t, library.LoadKernels(gputest.Deadline(t), gputest.Open(t, 0).Context))
	if log := library.LogTail(); !standin.Real() && os.Getenv("NCCL_DEBUG") == "" && !strings.Contains(log, "nranks 1") {
		t.Errorf("no communicator of one rank is in NCCL's log:\n%s", log)
	}
}

func TestJoinsThatLeakAreBounded(t *testing.T) {
	standin.Isolate(t, nil, func() {
		a, b := connectedPair(t)
		lonely, spare := newRank(t, nccl.UniqueID{}, 0, 0), newID(t)
		for range nccl.MaxFailedJoins {
			lonely.config.ID = newID(t)
			gputest.Fails(t, lonely.connect(gputest.Timeout(t, 2*time.Millisecond), t), context.DeadlineExceeded)
		}
		ctx := gputest.Deadline(t)
		_, err := lonely.library.NewUniqueID()
		gputest.Fails(t, err, nccl.ErrLeakLimit)
		gputest.Fails(t, newRank(t, spare, 1, 1).connect(ctx, t), nccl.ErrLeakLimit)

		dst := b.Alloc(2)
		gputest.OK(t, a.Send(ctx, a.Upload([]byte("hi")), 2), b.Recv(ctx, dst, 2))
		b.Expect(dst, []byte("hi"))
	})
}

func TestAWaitingConnectHoldsUpNoOtherCommunicator(t *testing.T) {
	standin.Require(t)
	lonely := newRank(t, newID(t), 0, 0)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- lonely.connect(ctx, t) }()
	a, b := connectedPair(t)
	dst := b.Alloc(2)
	gputest.OK(t, a.Send(ctx, a.Upload([]byte("hi")), 2), b.Recv(ctx, dst, 2))
	b.Expect(dst, []byte("hi"))
	cancel()
	gputest.Fails(t, <-result, context.Canceled)
}

func TestBadConnectsAreRefused(t *testing.T) {
	standin.Require(t)
	used, _ := connectedPair(t)
	ctx := gputest.Deadline(t)
	gputest.Fails(t, newRank(t, used.config.ID, 0, 0).connect(ctx, t), nccl.ErrSystem)
	gputest.Fails(t, newRank(t, nccl.UniqueID{}, 1, 0).connect(ctx, t), nccl.ErrSystem)
	gputest.Fails(t, newRank(t, newID(t), 2, 0).connect(ctx, t), nccl.ErrInvalidArgument)
}

func TestUnlikeVersionsDoNotConnect(t *testing.T) {
	standin.Require(t)
	if standin.IsChild() {
		gputest.Fails(t, newRank(t, peerID(t), 1, 1).connect(gputest.Deadline(t), t), nccl.ErrInvalidUsage)
		return
	}
	own := newRank(t, newID(t), 0, 0)
	peer := startPeer(t, own.config.ID, "STANDIN_NCCL_VERSION=22105")
	gputest.Fails(t, own.connect(gputest.Deadline(t), t), nccl.ErrInvalidUsage)
	gputest.OK(t, peer.Wait())
}

func TestASendWaitsForItsReceive(t *testing.T) {
	standin.Require(t) // the real library may buffer a small send
	a, b := connectedPair(t)
	ctx, dst := gputest.Deadline(t), b.Alloc(1)
	gputest.OK(t, a.Send(ctx, a.Upload([]byte{7}), 1))
	gputest.Fails(t, a.finish(gputest.Timeout(t, aWhile)), context.DeadlineExceeded)
	gputest.OK(t, b.Recv(ctx, dst, 1), a.finish(ctx))
	b.Expect(dst, []byte{7})
}

func TestMismatchedTransfersFail(t *testing.T) {
	standin.Require(t) // the real library hangs or corrupts data
	for want, answer := range map[string]func(context.Context, *rank) error{
		"receive of 9": func(ctx context.Context, r *rank) error { return r.Recv(ctx, r.config.Scratch, 9) },
		"send of 8":    func(ctx context.Context, r *rank) error { return r.Send(ctx, r.config.Scratch, 8) },
	} {
		t.Run(want, func(t *testing.T) {
			a, b := connectedPair(t)
			ctx := gputest.Deadline(t)
			gputest.OK(t, a.Send(ctx, a.config.Scratch, 8))
			_ = answer(ctx, b) // it may see the error already
			err := a.finish(ctx)
			if gputest.Fails(t, err, nccl.ErrInvalidUsage); !strings.Contains(err.Error(), want) {
				t.Errorf("%q is missing from %q", want, err)
			}
		})
	}
}

func TestBadBuffersAreRefused(t *testing.T) {
	standin.Require(t)
	a, b := connectedPair(t)
	ctx := gputest.Deadline(t)
	gputest.Fails(t, a.Send(ctx, a.config.Scratch, 0), nccl.ErrInvalidArgument)
	gputest.Fails(t, a.Send(ctx, a.config.Scratch, nccl.ScratchBytes+1), nccl.ErrInvalidArgument)
	gputest.Fails(t, b.Recv(ctx, a.config.Scratch, 1), nccl.ErrInvalidArgument)
	gputest.OK(t, a.Destroy(ctx))
}

func TestAHangingAbortMeetsItsDeadline(t *testing.T) {
	standin.Isolate(t, []string{"STANDIN_NCCL_ABORT_DELAY_MS=500"}, func() {
		a, _ := connectedPair(t)
		gputest.Fails(t, a.Abort(gputest.Timeout(t, 0)), nccl.ErrStuck)
		gputest.Fails(t, a.Send(gputest.Deadline(t), a.config.Scratch, 1), nccl.ErrClosed)
	})
}

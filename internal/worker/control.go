package worker

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/request"
	pb "github.com/baton-serving/baton/proto"
)

const (
	// A watcher is told of a change in load within loadInterval, and hears
	// something within quietInterval even if there is none.
	loadInterval  = 100 * time.Millisecond
	quietInterval = 400 * time.Millisecond
)

// adminState is what an operator may change. It is safe for concurrent use.
type adminState struct {
	mu       sync.Mutex
	role     discovery.Role
	cordoned bool
	serial   uint64
}

func (w *worker) role() discovery.Role {
	w.adminState.mu.Lock()
	defer w.adminState.mu.Unlock()
	return w.adminState.role
}

func (w *worker) status() *pb.Status {
	w.adminState.mu.Lock()
	defer w.adminState.mu.Unlock()
	w.adminState.serial++
	load, blocks := w.engine.Load(), w.holdings.Blocks()
	status := &pb.Status{
		Serial: w.adminState.serial, Incarnation: w.incarnation, HttpAddress: w.sockets.httpAddress(),
		Role: string(w.adminState.role), Cordoned: w.adminState.cordoned, Draining: w.gate.Closed(),
		Load: &pb.Load{
			Running: uint32(load.Running), Queued: uint32(load.Queued), Deferred: uint32(load.Deferred),
			LiveRequests: uint32(w.requests.count()),
			PromptTokens: uint64(load.PromptTokens), UnplacedTokens: uint64(load.UnplacedTokens), SecondsPerToken: load.SecondsPerToken,
			FreeBlocks: uint32(load.Blocks.Free), CachedBlocks: uint32(load.Blocks.Cached), HeldBlocks: uint32(load.Blocks.Held),
			HostBlocks: uint64(blocks[blockname.Host]), DiskBlocks: uint64(blocks[blockname.Disk]),
		},
	}
	if w.connector != nil {
		status.KvAddress = w.sockets.clusterAddress(w.connector.Port())
	}
	status.Progress, status.Busy = w.progress()
	return status
}

// control is the gRPC API by which proxies follow and steer a worker.
type control struct {
	pb.UnimplementedControlServer
	*worker
	// drained is closed when the worker has no more to report.
	drained <-chan struct{}
}

func (c *control) Watch(proxy *pb.WatchRequest, stream pb.Control_WatchServer) error {
	c.heardFromProxy(proxy.GetHasApiKey())
	c.watchers.Add(1)
	defer c.watchers.Add(-1)
	ticks := time.NewTicker(loadInterval)
	defer ticks.Stop()
	var sent *pb.Status
	var sentAt time.Time
	for {
		if status := c.status(); time.Since(sentAt) >= quietInterval || hasChanged(status, sent) {
			if err := stream.Send(status); err != nil {
				return err
			}
			sent, sentAt = status, time.Now()
		}
		select {
		case <-ticks.C:
		case <-c.drained:
			return stream.Send(c.status())
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

func hasChanged(now, before *pb.Status) bool {
	return now.GetRole() != before.GetRole() || now.GetCordoned() != before.GetCordoned() ||
		now.GetDraining() != before.GetDraining() || !proto.Equal(now.GetLoad(), before.GetLoad())
}

func (c *control) Change(_ context.Context, change *pb.ChangeRequest) (*pb.Status, error) {
	role := discovery.Role(change.GetRole())
	switch {
	case role == "":
	case !role.Exports() && !role.Imports():
		return nil, rpc.StatusOf(request.Invalid("role", "the role must be prefill, decode or both, got %.32q", role))
	case c.connector == nil:
		return nil, rpc.StatusOf(request.Invalid("role", "the worker was started with no role, so it has no KV socket and cannot take one"))
	}
	c.adminState.mu.Lock()
	if role != "" {
		c.adminState.role = role
	}
	if change.Cordoned != nil {
		c.adminState.cordoned = change.GetCordoned()
	}
	c.cfg.Log.Info("worker changed by order", "role", c.adminState.role, "cordoned", c.adminState.cordoned)
	c.adminState.mu.Unlock()
	return c.status(), nil
}

func (c *control) ListRequests(ctx context.Context, _ *pb.ListRequestsRequest) (*pb.ListRequestsResponse, error) {
	entries := c.requests.list()
	jobs := make([]*engine.Job, len(entries))
	for i, e := range entries {
		jobs[i] = e.job
	}
	standings, err := c.engine.Inspect(ctx, jobs)
	if err != nil {
		return nil, rpc.StatusOf(err)
	}
	list := &pb.ListRequestsResponse{}
	for i, e := range entries {
		list.Requests = append(list.Requests, &pb.LiveRequest{
			ExternalId: e.req.ID.String(), RequestId: e.job.ID().String(), TransferId: e.transferID(),
			Phase: standings[i].Phase, AgeSeconds: time.Since(e.req.Arrived).Seconds(), Blocks: uint32(standings[i].Blocks),
			PromptTokens: uint32(len(e.req.Prompt)), OutputTokens: uint32(standings[i].OutputTokens),
		})
	}
	return list, nil
}

func (c *control) Abort(_ context.Context, abort *pb.AbortRequest) (*pb.AbortResponse, error) {
	done := &pb.AbortResponse{}
	for _, e := range c.requests.list() {
		if e.has(abort.GetId()) {
			e.fail(request.Errorf(request.KindAborted, "an operator aborted the request"))
			done.Aborted++
		}
	}
	return done, nil
}

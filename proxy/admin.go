package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/request"
	pb "github.com/baton-serving/baton/proto"
)

const (
	orderTimeout  = 5 * time.Second
	maxOrderBytes = 16 << 10
	// concurrentOrders bounds the calls of one order that goes to every worker.
	concurrentOrders = 256
)

func (s *server) addAdmin(mux *http.ServeMux) {
	mux.Handle("GET "+clusterapi.RequestsPath, admin(s, func(ctx context.Context, _ struct{}) (any, error) { return s.inFlight(ctx), nil }))
	mux.Handle("POST "+clusterapi.WorkerPath, admin(s, s.changeWorker))
	mux.Handle("POST "+clusterapi.AbortPath, admin(s, s.abortRequest))
	if s.pools != nil {
		mux.Handle("GET "+clusterapi.WeightsPath, admin(s, s.pools.showWeights))
		mux.Handle("POST "+clusterapi.WeightsPath, admin(s, s.pools.changeWeights))
	}
}

// admin guards a route, and reads the body of a POST as its order.
func admin[Order any](s *server, carryOut func(context.Context, Order) (any, error)) http.Handler {
	return httpserver.RequireAdmin(s.cfg.Trust, s.keys, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var order Order
		if r.Method == http.MethodPost {
			body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOrderBytes))
			body.DisallowUnknownFields()
			if err := body.Decode(&order); err != nil {
				exchange.WriteError(w, r, request.Invalid("", "the body is not this route's JSON: %v", err))
				return
			}
		}
		answer, err := carryOut(r.Context(), order)
		if err != nil {
			exchange.WriteError(w, r, err)
			return
		}
		httpserver.WriteJSON(w, answer)
	}))
}

func (s *server) changeWorker(ctx context.Context, change clusterapi.Change) (any, error) {
	members := s.fleet.members()
	i := slices.IndexFunc(members, func(w *worker) bool { return change.Worker == w.http || change.Worker == w.address })
	if i < 0 {
		return nil, request.Errorf(request.KindNotFound, "no worker has the address %.100q; baton status lists them", change.Worker)
	}
	w := members[i]
	if err := s.order(ctx, w, &pb.ChangeRequest{Role: change.Role, Cordoned: change.Cordoned}); err != nil {
		return nil, err
	}
	s.fleet.mu.Lock()
	defer s.fleet.mu.Unlock()
	return s.fleet.describeWorker(w), nil
}

// order changes a worker. This proxy knows at once, and the others by its next report.
func (s *server) order(ctx context.Context, w *worker, change *pb.ChangeRequest) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	status, err := w.control.Change(ctx, change)
	if err != nil {
		failure := rpc.ErrorOf(err)
		return request.Errorf(failure.Kind, "%v: %s", w, failure.Message)
	}
	s.fleet.update(w, status)
	return nil
}

// askAll calls every worker. Each call returns what to do with its answer,
// which is done one at a time. It returns the workers that did not answer.
func (s *server) askAll(ctx context.Context, ask func(context.Context, *worker) (keep func(), err error)) (unanswered []string) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	var asking errgroup.Group
	var mu sync.Mutex
	asking.SetLimit(concurrentOrders)
	for _, w := range s.fleet.members() {
		asking.Go(func() error {
			keep, err := ask(ctx, w)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				unanswered = append(unanswered, w.http)
			} else {
				keep()
			}
			return nil
		})
	}
	_ = asking.Wait() // none fails
	return unanswered
}

func (s *server) inFlight(ctx context.Context) clusterapi.InFlight {
	list := clusterapi.InFlight{Requests: []clusterapi.Leg{}}
	list.Unanswered = s.askAll(ctx, func(ctx context.Context, w *worker) (func(), error) {
		live, err := w.control.ListRequests(ctx, &pb.ListRequestsRequest{})
		return func() {
			for _, r := range live.GetRequests() {
				list.Requests = append(list.Requests, clusterapi.Leg{
					ID: r.GetExternalId(), RequestID: r.GetRequestId(), TransferID: r.GetTransferId(), Worker: w.http,
					Phase: r.GetPhase(), AgeSeconds: r.GetAgeSeconds(), Blocks: int(r.GetBlocks()),
					PromptTokens: int(r.GetPromptTokens()), OutputTokens: int(r.GetOutputTokens()),
				})
			}
		}, err
	})
	for _, stream := range s.streams.list() {
		if req := stream.req; stream.waiting.Load() {
			list.Requests = append(list.Requests, clusterapi.Leg{
				ID: req.ID.String(), Phase: "resuming", AgeSeconds: time.Since(req.Arrived).Seconds(), PromptTokens: len(req.Prompt),
			})
		}
	}
	slices.SortFunc(list.Requests, func(a, b clusterapi.Leg) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) })
	return list
}

// abortRequest reaches other proxies' requests through their workers.
func (s *server) abortRequest(ctx context.Context, order clusterapi.Abort) (any, error) {
	id := order.ID
	// Ending only the prefill leg of a hand-off would just have decode compute the prompt.
	for _, leg := range s.inFlight(ctx).Requests {
		if leg.RequestID == order.ID && leg.TransferID != "" {
			id = leg.TransferID
		}
	}
	var done clusterapi.Aborted
	own := slices.DeleteFunc(s.streams.list(), func(stream *stream) bool { return stream.req.ID.String() != id })
	unanswered := s.askAll(ctx, func(ctx context.Context, w *worker) (func(), error) {
		answer, err := w.control.Abort(ctx, &pb.AbortRequest{Id: id})
		return func() { done.Legs += int(answer.GetAborted()) }, err
	})
	for _, stream := range own {
		stream.abort(request.Errorf(request.KindAborted, "an operator aborted the request"))
		done.Streams++
	}
	switch {
	case done != clusterapi.Aborted{}:
		s.cfg.Log.Warn("a request was aborted by order", "id", order.ID, "streams", done.Streams, "legs", done.Legs)
		return done, nil
	case len(unanswered) > 0:
		return nil, request.Errorf(request.KindUnavailable, "no request has the id %.300q, but the workers %v did not answer", order.ID, unanswered)
	}
	return nil, request.Errorf(request.KindNotFound, "no request in flight has the id %.300q", order.ID)
}

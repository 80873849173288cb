package routing

import (
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/routing/kvindex"
)

// reports makes workers that report the start of one prompt.
type reports struct {
	index  *kvindex.Index
	tokens []int32
}

func newReports() reports { return reports{kvindex.New(kvindex.MinBytes), prompt(0, 1024)} }

func (r reports) of(w *Worker, class string, tokens int, medium blockname.Medium) *Worker {
	w.Holder = r.index.Open(kvindex.Layout{BlockSize: 16, Windows: []int{0}})
	if class != "" {
		w.Class = ClassOf(class)
	}
	name := blockname.Root([32]byte{}, "")
	for run := range slices.Chunk(r.tokens[:tokens], 16) {
		name = name.Extend(run)
		w.Holder.Update([]blockname.Placement{{Key: name.Key(), Medium: medium}})
	}
	return w
}

func (r reports) request() Request {
	return Request{Known: 1024, Total: 1100, Prefix: NewPrefix("", r.tokens), Matches: r.index.Lookup([32]byte{}, "", r.tokens)}
}

func TestChooseByReports(t *testing.T) {
	r := newReports()
	inPool := func(w *Worker, class string, tokens int) *Worker { return r.of(w, class, tokens, blockname.Pool) }
	queued := Load{PromptTokens: 1000}
	for name, test := range map[string]struct {
		workers []*Worker
		want    Route
	}{
		"a queue is worth waiting in for what cannot be fetched": {
			[]*Worker{inPool(prefill(queued), "a", 1008), inPool(prefill(Load{}), "b", 0), decode(Load{})}, Route{Split, 0, 2, 16},
		},
		"but not for what can": {
			[]*Worker{inPool(prefill(queued), "a", 1008), inPool(prefill(Load{}), "a", 0), decode(Load{})}, Route{Split, 1, 2, 16},
		},
		"the quicker medium": {
			[]*Worker{r.of(prefill(Load{}), "a", 1008, blockname.Disk), r.of(prefill(Load{}), "a", 1008, blockname.Host), decode(Load{})},
			Route{Split, 1, 2, 16},
		},
		"the next turn takes the answer from decode, and returns there": {
			[]*Worker{
				inPool(prefill(Load{}), "a", 0), inPool(prefill(Load{}), "a", 800),
				inPool(decode(Load{}), "a", 0), inPool(decode(Load{Requests: 1}), "a", 1008),
			},
			Route{Split, 1, 3, 16},
		},
		"unless it is much busier": {
			[]*Worker{inPool(prefill(Load{}), "a", 0), inPool(decode(Load{}), "a", 0), inPool(decode(Load{Requests: 3}), "a", 1008)},
			Route{Split, 0, 1, 16},
		},
		"beside a worker that reports nothing": {
			[]*Worker{inPool(prefill(Load{}), "a", 512), holding(prefill(Load{}), r.tokens[:768]), decode(Load{})}, Route{Split, 1, 2, 256},
		},
	} {
		fleet := fleetOf(Link{Usable: true}, test.workers...)
		fleet.Lenders = test.workers
		if got := newRouter(ByPrefix).Choose(fleet, r.request()); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestARequestFollowsOneThatIsNotYetReported(t *testing.T) {
	r, router := newReports(), newRouter(ByPrefix)
	fleet := fleetOf(Link{})
	for range 8 {
		fleet.Workers = append(fleet.Workers, r.of(worker(false, false, Load{}), "", 256, blockname.Pool))
	}
	first := router.Choose(fleet, r.request())
	fleet.Workers[first.Decode].Load = Load{Requests: 1, PromptTokens: first.Uncached, FreeTokens: pool - 1024}
	if second := router.Choose(fleet, r.request()); first.Uncached != 768 || second.Decode != first.Decode || second.Uncached != 1 {
		t.Errorf("routed to %+v and then to %+v", first, second)
	}
}

func TestLendersTo(t *testing.T) {
	r := newReports()
	fleet := Fleet{Lenders: []*Worker{
		r.of(prefill(Load{}), "a", 1024, blockname.Pool), // the borrower
		r.of(decode(Load{}), "b", 1024, blockname.Pool),
		r.of(decode(Load{}), "a", 1024, blockname.Pool), // cannot be paired
		r.of(decode(Load{}), "a", 16, blockname.Pool),
		r.of(decode(Load{}), "a", 512, blockname.Disk),
		r.of(decode(Load{Requests: 5}), "a", 512, blockname.Pool),
		r.of(decode(Load{}), "a", 512, blockname.Pool),
		r.of(decode(Load{}), "a", 528, blockname.Disk),
	}}
	req := r.request()
	got := fleet.LendersTo(fleet.Lenders[0], &req, func(i int) bool { return i != 2 })
	if want := []Lender{{7, 528}, {6, 512}, {5, 512}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

package engine

import (
	"cmp"
	"slices"
	"time"
	"unsafe"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
)

// These bound what all jobs together make the engine keep, beside their KV. A job
// that is ended for them has done nothing wrong, so its error invites a retry.
const (
	maxGrammarBytes = 128 << 20
	maxUnreadBytes  = 64 << 20
	// A reader that is no further behind than this is not the cause of a backlog.
	usualUnreadTokens = 32
)

// footprint is the memory that a guide keeps.
type footprint struct {
	// grammar may be shared with other jobs. It is nil until it is compiled.
	grammar *grammar.Grammar
	own     int
}

func (g *guide) measure() {
	if !g.working() && g.matcher != nil {
		g.footprint = footprint{g.grammar, g.matcher.Bytes() + 8*len(g.allowed)}
	}
}

// drop frees the grammar of a job that has ended, whose reader may yet take long.
func (g *guide) drop() {
	g.footprint = (footprint{})
	if g.done != nil {
		go func() {
			<-g.done
			g.grammar, g.matcher = nil, nil
		}()
	}
}

// boundGrammars ends the jobs with the largest grammars until the rest fit.
func (e *Engine) boundGrammars(guided []*Job) {
	users, total := map[*grammar.Grammar]int{}, 0
	guided = slices.DeleteFunc(guided, func(job *Job) bool { return job.guide.footprint.grammar == nil })
	for _, job := range guided {
		f := job.guide.footprint
		users[f.grammar]++
		if users[f.grammar] == 1 {
			total += f.grammar.Bytes()
		}
		total += f.own
	}
	if total <= e.grammarLimit {
		return
	}
	share := func(job *Job) int {
		f := job.guide.footprint
		return f.own + f.grammar.Bytes()/users[f.grammar]
	}
	slices.SortFunc(guided, func(a, b *Job) int { return cmp.Compare(share(b), share(a)) })
	for _, job := range guided {
		if total <= e.grammarLimit {
			return
		}
		f := job.guide.footprint
		users[f.grammar]--
		if users[f.grammar] == 0 {
			total -= f.grammar.Bytes()
		}
		total -= f.own
		e.shed(job, request.Errorf(request.KindOverloaded,
			"the grammars of this worker's requests take over %d MiB, and this one's is among the largest", e.grammarLimit>>20))
	}
}

// boundUnread ends a job whose reader is far behind while too many tokens wait for readers.
func (e *Engine) boundUnread(job *Job, unreadTokens int) {
	if unreadTokens > usualUnreadTokens && e.unreadBytes.Load() > e.unreadLimit {
		e.shed(job, request.Errorf(request.KindOverloaded,
			"over %d MiB of tokens wait for slow readers, and this request's reader is %d tokens behind", e.unreadLimit>>20, unreadTokens))
	}
}

func (e *Engine) shed(job *Job, cause error) {
	e.cfg.Metrics.Overloaded()
	e.finish(job, request.FinishError, cause, time.Now())
}

func eventBytes(event *request.Event) int64 {
	const alternative = int(unsafe.Sizeof(request.TokenLogprob{}))
	size := int(unsafe.Sizeof(*event)) + alternative*len(event.Top)
	for _, score := range event.Prompt {
		size += int(unsafe.Sizeof(score)) + alternative*len(score.Top)
	}
	return int64(size)
}

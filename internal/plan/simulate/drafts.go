package simulate

import (
	"slices"

	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/engine/speculate"
	"github.com/baton-serving/baton/internal/plan/costmodel"
)

// addDrafts gives each of a plan's streams as many drafts as pay best, which is where a
// worker's measurements lead it. It returns the time of a step that has any, and else 0.
func (w *worker) addDrafts(plan *scheduler.Plan) (seconds float64) {
	speculation := w.hardware.Speculation
	if speculation.Acceptance == 0 || !plan.OnlyDecodes() {
		return 0
	}
	var streams costmodel.Step
	limit, most := min(w.scheduler.DraftRows(plan), speculate.MaxRows)/len(plan.Chunks)-1, 0
	for i, chunk := range plan.Chunks {
		streams.Add(chunk.Start, chunk.End, true)
		most = max(most, w.draftLimit(plan, i))
	}
	count, seconds, _ := speculation.Best(streams, min(limit, most), w.seconds)
	drafts := slices.Repeat([]int32{answerToken}, count)
	for i := range plan.Chunks {
		w.scheduler.AddDrafts(plan, i, drafts[:min(count, w.draftLimit(plan, i))])
	}
	if !plan.HasDrafts() {
		return 0
	}
	return seconds
}

func (w *worker) draftLimit(plan *scheduler.Plan, index int) int {
	l := w.legs[plan.Chunks[index].Seq]
	return min(l.turns[0].OutputTokens-l.outcome().OutputTokens-1, w.scheduler.DraftLimit(plan, index))
}

// acceptDrafts follows a chunk's own token with one more for each draft, until chance rejects one.
func (w *worker) acceptDrafts(plan *scheduler.Plan, index int) {
	chunk := plan.Chunks[index]
	for range chunk.Drafts {
		if w.cluster.draftChance.Float64() >= w.hardware.Speculation.Acceptance {
			return
		}
		w.scheduler.AcceptDraft(plan, index)
		w.legs[chunk.Seq].sampled()
	}
}

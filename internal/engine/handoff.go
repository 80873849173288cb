package engine

import (
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// SubmitExport queues a prefill leg. The engine offers export the prompt's
// blocks, tells it of each layer, and ends the job after one token. The blocks
// stay until Unpin, which the caller owes once the export is done.
func (e *Engine) SubmitExport(req *request.Request, export kvconnector.Export) (*Job, error) {
	job := e.newJob(req, scheduler.Compute, scheduler.Export)
	job.export = export
	return e.submit(job)
}

// SubmitImport accepts a decode leg, which holds no blocks until Reserve. Once
// the transfer is done the caller owes either Imported or Unpin. With
// awaitsToken the job also waits for Supply; without, it computes the last
// prompt token again and samples for itself.
func (e *Engine) SubmitImport(req *request.Request, awaitsToken bool) (*Job, error) {
	source := scheduler.Import
	if awaitsToken {
		source = scheduler.ImportWithToken
	}
	job := e.newJob(req, source, scheduler.Local)
	if job.seq.ScoresPrompt {
		job.log.Warn("prompt logprobs do not travel with KV: this decode worker computes the prompt again")
	}
	job.reserved = make(chan struct{})
	return e.submit(job)
}

// Reservation is room for an import.
type Reservation struct {
	// First is the first block that the prefix cache did not have.
	First int
	Sink  kvconnector.Sink
}

// Reserve queues an import for blocks. It is called once, and the channel is closed when it has them.
func (j *Job) Reserve() <-chan struct{} {
	j.offered.reach()
	j.engine.post(func() { j.engine.scheduler.Reserve(j.seq) })
	return j.reserved
}

// Reservation may be called once the channel of Reserve is closed.
func (j *Job) Reservation() Reservation { return j.reservation }

// Imported says that the reservation now holds verified KV, and unpins it.
func (j *Job) Imported(sameNumerics bool) {
	j.engine.post(func() {
		j.engine.scheduler.Imported(j.seq, sameNumerics)
		j.engine.countSources(j)
	})
}

// Unpin says that the connector has let go of the job's blocks. An import that
// is still alive then computes its prompt.
func (j *Job) Unpin() { j.engine.post(func() { j.engine.scheduler.Unpin(j.seq) }) }

// Supply gives an import the token that prefill sampled. It is called once.
func (j *Job) Supply(position int, token int32) error {
	if position != len(j.req.Output) || position+1 >= j.req.MaxTokens {
		return request.Invalid("output", "a token at position %d does not follow %d tokens with max_tokens %d",
			position, len(j.req.Output), j.req.MaxTokens)
	}
	if err := j.engine.cfg.Limits.CheckTokens("output", []int32{token}); err != nil {
		return err
	}
	j.engine.post(func() { j.engine.scheduler.Supply(j.seq, token) })
	return nil
}

// handOverBlocks gives a load or a transfer its view of a job that has been admitted. An
// export is offered only after the job's loads, since each of them ends with other blocks.
func (j *Job) handOverBlocks() {
	switch {
	case j.seq.Phase == scheduler.Loading:
		j.engine.startLoad(j)
	case j.seq.Phase == scheduler.Importing:
		view := j.promptKV()
		j.reservation = Reservation{First: j.seq.Computed / view.layout.BlockSize, Sink: view}
		close(j.reserved)
	case j.seq.Destination == scheduler.Export:
		j.export.Offer(j.promptKV())
	}
}

func (j *Job) promptKV() *promptKV {
	return newPromptKV(j.engine.cfg.KV, j.seq.Blocks, j.seq.State, j.knownTokens())
}

package engine

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
)

// letters makes token 10 an a, token 11 a b, and so on.
func letters() *grammar.Vocabulary {
	tokens := make([][]byte, vocab)
	for i := range byte(26) {
		tokens[10+i] = []byte{'a' + i}
	}
	return grammar.NewVocabulary(tokens)
}

func submitGuided(t *testing.T, e *Engine, spec grammar.Spec, output ...int32) *Job {
	t.Helper()
	job, err := e.Submit(&request.Request{
		Name: "r", Prompt: []int32{1, 2}, Output: output, MaxTokens: 20, StopTokens: []int32{7}, Sampling: request.DefaultSampling(), Grammar: spec,
	})
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func expectTokens(t *testing.T, job *Job, want ...int32) {
	t.Helper()
	var got []int32
	for event, err := job.Next(t.Context()); err == nil; event, err = job.Next(t.Context()) {
		got = append(got, event.Token)
	}
	if !slices.Equal(got, want) || job.Err() != nil {
		t.Errorf("got %v, %v; want %v", got, job.Err(), want)
	}
}

func TestAGrammarThatIsNotReadyDelaysOnlyItsOwnRequest(t *testing.T) {
	ready := make(chan struct{})
	e, stop := startEngine(t, &lazyDevice{runsAhead: true}, func(cfg *Config) {
		cfg.Vocabulary = func() *grammar.Vocabulary { <-ready; return letters() }
	})
	slow := submitGuided(t, e, grammar.Literal("cab"))
	free, err := e.Submit(randomRequest(rand.New(rand.NewPCG(1, 0))))
	if err != nil {
		t.Fatal(err)
	}
	readAndCheck(t, free, 100)
	close(ready)
	expectTokens(t, slow, 12, 10, 11, 7)
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestAGrammarGoesOnFromTheOutputSoFar(t *testing.T) {
	e, stop := startEngine(t, &lazyDevice{}, func(cfg *Config) { cfg.Vocabulary = letters })
	expectTokens(t, submitGuided(t, e, grammar.Choice("cab", "bad"), 11), 10, 13, 7)
	for name, job := range map[string]*Job{
		"an output that has left its grammar": submitGuided(t, e, grammar.Literal("cab"), 11),
		"a grammar that does not compile":     submitGuided(t, e, "{"),
	} {
		if err := job.Err(); err == nil || request.AsError(err).Kind != request.KindInvalid {
			t.Errorf("%s ended with %v", name, err)
		}
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestAStopTokenIsAllowedOnlyWhileTheOutputCanEnd(t *testing.T) {
	e := &Engine{cfg: Config{Vocabulary: letters, Limits: request.Limits{VocabSize: vocab}}, maskQueues: newMaskQueues()}
	job := &Job{engine: e, req: &request.Request{Grammar: grammar.Regex("r", "a(aa)?|aaaaab?"), StopTokens: []int32{7}}}
	for i, want := range [][]int32{{7, 10}, {10}, {7, 10}, {10}, {7, 11}} {
		if err := job.guide.advance(job, []int32{10}); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(job.guide.allowed, withTokens(nil, want, vocab)) {
			t.Errorf("after %d letters the mask is %x, want the tokens %v", i+1, job.guide.allowed, want)
		}
	}
}

func TestACrowdOfGrammarsWaitsItsTurnAndLeavesWhenCancelled(t *testing.T) {
	var begun atomic.Int64
	ready := make(chan struct{})
	e, stop := startEngine(t, &lazyDevice{}, func(cfg *Config) {
		cfg.Vocabulary = func() *grammar.Vocabulary { begun.Add(1); <-ready; return letters() }
	})
	places := cap(e.maskQueues.opening)
	var crowd []*Job
	for i := range places + 8 {
		crowd = append(crowd, submitGuided(t, e, grammar.Literal(strings.Repeat("a", i+1))))
	}
	for range 2 { // a step comes between the two, and starts every guide
		taken := make(chan struct{})
		e.post(func() { close(taken) })
		<-taken
	}
	for waited := false; !waited || int(begun.Load()) < places; waited = true {
		time.Sleep(50 * time.Millisecond)
	}
	for _, job := range crowd {
		job.Cancel(request.FinishAbort)
		<-job.Done()
	}
	close(ready)
	for _, job := range crowd {
		<-job.guide.done
	}
	if got := int(begun.Load()); got > places {
		t.Errorf("%d grammars were worked on, with places for %d", got, places)
	}
	expectTokens(t, submitGuided(t, e, grammar.Literal("cab")), 12, 10, 11, 7)
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestAResumedGrammarDoesNotWaitBehindNewOnes(t *testing.T) {
	e, stop := startEngine(t, &lazyDevice{}, func(cfg *Config) { cfg.Vocabulary = letters })
	e.maskQueues.opening = make(maskQueue) // has no place
	expectTokens(t, submitGuided(t, e, grammar.Literal("aab"), 10, 10), 11, 7)
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestACostlyGrammarWaitsOnlyForItsOwnKind(t *testing.T) {
	tokens := make([][]byte, vocab)
	tokens[10], tokens[11] = []byte(strings.Repeat("a", 40)), []byte("b")
	vocabulary := grammar.NewVocabulary(tokens)
	e, stop := startEngine(t, &lazyDevice{}, func(cfg *Config) { cfg.Vocabulary = func() *grammar.Vocabulary { return vocabulary } })
	e.maskQueues.costly = make(maskQueue) // has no place until the test makes one
	// Any of these parts may have written any of the letters.
	maybe := grammar.Choice("a", "")
	costly := submitGuided(t, e, grammar.Sequence(slices.Concat([]grammar.Spec{grammar.Literal("a")}, slices.Repeat([]grammar.Spec{maybe}, 1000))...))
	if _, err := costly.Next(t.Context()); err != nil {
		t.Fatal(err)
	}
	expectTokens(t, submitGuided(t, e, grammar.Literal("bbbbbbbb")), 11, 11, 11, 11, 11, 11, 11, 11, 7)
	select {
	case <-e.maskQueues.costly: // lets it in
		e.maskQueues.costly <- struct{}{} // and out
	case <-costly.Done():
		t.Fatal("the costly grammar never asked for its mask queue")
	}
	if _, err := costly.Next(t.Context()); err != nil {
		t.Error(err)
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

package loadgen

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
)

const ms = time.Millisecond

var tenASecond = workload.Arrivals{Rate: 10, Burstiness: math.Inf(1)}

func mustRun(t *testing.T, s *Server, w workload.Workload, concurrency int) []measure.Outcome {
	t.Helper()
	outcomes, err := s.Run(t.Context(), w, Options{MaxConcurrency: concurrency})
	if err != nil {
		t.Fatal(err)
	}
	return outcomes
}

func TestKnownDelaysAreReportedExactly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcomes := mustRun(t, scripted(t, Config{}, steady), madeUp(t, 7, 1).Paced(tenASecond), 0)
		keys := measure.Summarize(outcomes, measure.Targets{TTFT: 200 * ms, TPOT: 20 * ms}).Keys([]float64{99})
		for key, want := range map[string]any{
			"completed": 7, "failed": 0, "duration": 1.0, "total_input_tokens": 70, "total_output_tokens": 42,
			"median_ttft_ms": 200.0, "p99_ttft_ms": 200.0, "mean_itl_ms": 20.0, "std_itl_ms": 0.0, "median_tpot_ms": 20.0, "p99_e2el_ms": 300.0,
			"request_goodput": 7.0, "output_throughput": 42.0, "total_token_throughput": 112.0, "max_concurrent_requests": 3,
		} {
			if keys[key] != want {
				t.Errorf("%s = %v, want %v", key, keys[key], want)
			}
		}
	})
}

func TestWaitingForAPlaceCountsOnlyInAnOpenLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := scripted(t, Config{}, steady), madeUp(t, 3, 1)
		for i, o := range mustRun(t, s, w.Paced(tenASecond), 1) {
			if behind := time.Duration(i) * 200 * ms; o.TTFT != behind+200*ms || o.Lag != behind {
				t.Errorf("open loop: request %d has %+v, want it %v late", i, o, behind)
			}
		}
		for i, o := range mustRun(t, s, w, 1) {
			if o.TTFT != 200*ms || o.Start != time.Duration(i)*300*ms {
				t.Errorf("closed loop: request %d has %+v", i, o)
			}
		}
	})
}

func TestBrokenStreamsFail(t *testing.T) {
	for cause, script := range map[string]func(*call){
		"429 Too Many Requests: full": func(c *call) { http.Error(c, `{"error":{"message":"full"}}`, http.StatusTooManyRequests) },
		"307":                         func(c *call) { c.Header().Set("Location", "/v1/models"); c.WriteHeader(http.StatusTemporaryRedirect) },
		"without [DONE]":              func(c *call) { c.send(1, token, lastToken) },
		"the stream broke":            func(c *call) { c.send(1, token); panic(http.ErrAbortHandler) },
		"an error: lost":              func(c *call) { c.send(1, token, `{"error":{"message":"lost"}}`, done) },
		"finished with abort":         func(c *call) { c.send(1, token, `{"choices":[{"finish_reason":"abort"}]}`, done) },
		"no finish reason":            func(c *call) { c.send(1, token, done) },
		"no tokens":                   func(c *call) { c.send(1, done) },
		"cut short":                   func(c *call) { c.send(1, token[:9], lastToken, done) },
		"nothing for 1m0s":            func(c *call) { c.send(1, token); <-c.ctx.Done() },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := measure.Summarize(mustRun(t, scripted(t, Config{Silence: time.Minute}, script), madeUp(t, 1, 2), 0), measure.Targets{})
			if s.Failed != 2 || s.Good != 0 || len(s.TTFT) != 0 || !strings.Contains(s.Outcomes[0].Err, cause) {
				t.Errorf("%s: got %+v", cause, s)
			}
		})
	}
}

func TestOnlyChunksThatCarryATokenAreTimed(t *testing.T) {
	const role, word = `{"choices":[{"delta":{"role":"assistant","content":""}}]}`, `{"choices":[{"delta":{"content":"a"}}]}`
	const heldBack, finish = `{"choices":[{"delta":{"content":""}}]}`, `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	for usage, want := range map[string][]time.Duration{
		`{}`:                                {11 * ms, 20 * ms},
		`{"usage":{"completion_tokens":4}}`: {1 * ms, 10 * ms, 20 * ms, 30 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := mustRun(t, scripted(t, Config{Endpoint: Chat}, func(c *call) {
				c.send(1, role)
				c.send(10, word)
				c.send(20, heldBack)
				c.send(30, finish, usage, done)
			}), madeUp(t, 1, 1), 0)[0]
			if got := append([]time.Duration{o.TTFT}, o.Gaps...); !slices.Equal(got, want) || o.OutputTokens != len(want) {
				t.Errorf("with %s: %+v, want the times %v", usage, o, want)
			}
		})
	}
}

func TestATurnCarriesTheHistoryAndWaitsForTheThinker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked [][]message
		s := scripted(t, Config{Endpoint: Chat, Body: map[string]any{"ignore_eos": nil}}, func(c *call) {
			if asked = append(asked, c.body.Messages); c.body.IgnoreEOS {
				t.Error("a null did not take ignore_eos out")
			}
			c.send(100, lastToken, done)
		})
		w := madeUp(t, 1, 2)
		w.ThinkTime = time.Second
		if second := mustRun(t, s, w, 0)[1]; second.Start != 1100*ms || second.TTFT != 100*ms || second.PromptTokens != 21 {
			t.Errorf("the second turn has %+v", second)
		}
		if diff := cmp.Diff([]message{asked[0][0], {"assistant", " z"}}, asked[1][:2]); diff != "" || len(asked[1]) != 3 {
			t.Errorf("the second turn has %d messages: %s", len(asked[1]), diff)
		}
	})
}

func TestTurnsThatWereAnsweredAreOnlyHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked [][]message
		s := scripted(t, Config{Endpoint: Chat}, func(c *call) {
			asked = append(asked, c.body.Messages)
			c.send(100, lastToken, done)
		})
		mustRun(t, s, madeUp(t, 1, 2), 0)
		outcomes, err := s.Run(t.Context(), madeUp(t, 1, 2), Options{Answered: [][]string{{" z"}}})
		if err != nil || len(outcomes) != 1 || len(asked) != 3 || !cmp.Equal(asked[1], asked[2]) {
			t.Errorf("got %v and %+v, after the requests %v", err, outcomes, asked)
		}
	})
}

func TestAnInterruptKeepsWhatHadEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 550*ms)
		defer cancel()
		outcomes, err := scripted(t, Config{}, steady).Run(ctx, madeUp(t, 100, 1).Paced(tenASecond), Options{})
		if s := measure.Summarize(outcomes, measure.Targets{}); err == nil || s.Completed != 2 || s.Failed != 0 {
			t.Errorf("got %v and %+v", err, outcomes)
		}
		time.Sleep(time.Second) // for the server's scripts to end
	})
}

func TestAStreamThatIsCutKeepsItsTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcomes, err := scripted(t, Config{}, steady).Run(t.Context(), madeUp(t, 1, 1), Options{CutAfter: 230 * ms})
		if o := outcomes[0]; err != nil || o.Err != "" || o.OutputTokens != 3 || o.E2E != 240*ms {
			t.Errorf("got %v and %+v", err, o)
		}
		time.Sleep(time.Second) // for the server's script to end
	})
}

func TestTheSearchFindsAServersCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slot := make(chan struct{}, 1) // one request at a time, 300 ms each
		s, w := scripted(t, Config{}, func(c *call) { slot <- struct{}{}; steady(c); <-slot }), madeUp(t, 20, 1)
		found, _ := measure.Search{Start: 1, Doublings: 8, Attainment: 0.9, Precision: 0.05}.Run(func(rate float64) (measure.Summary, error) {
			paced := w.Paced(workload.Arrivals{Rate: rate, Burstiness: math.Inf(1)})
			return measure.Summarize(mustRun(t, s, paced, 0), measure.Targets{TTFT: 201 * ms}), nil
		})
		if capacity := 1 / 0.3; found.Rate > capacity*1.001 || found.Rate < capacity/1.05 || found.Unbounded {
			t.Errorf("found %v after %+v, want just under %v", found.Rate, found.Trials, capacity)
		}
	})
}

func FuzzStream(f *testing.F) {
	f.Add(": ping\n\ndata: " + token + "\n\ndata:" + lastToken + "\n\ndata: [DONE]\n\n")
	f.Fuzz(func(t *testing.T, body string) {
		var s stream
		var o measure.Outcome
		var clock time.Duration
		if s.read(strings.NewReader(body), func() time.Duration { clock++; return clock }) == nil && s.record(&o, 2) == nil {
			if !strings.Contains(body, done) || o.TTFT <= 0 || o.E2E < o.TTFT || o.OutputTokens < 1 {
				t.Errorf("a success with %+v", o)
			}
		}
	})
}

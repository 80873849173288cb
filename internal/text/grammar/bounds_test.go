package grammar

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
)

var slowToCompile = Schema("s", []byte(`{"pattern": "^[ab]*a[ab]{11}$"}`))

// withFreshQueues gives a test's bubble channels of its own, and an empty cache.
func withFreshQueues(t *testing.T, test func(t *testing.T)) {
	defer func(brief, long queue) { briefQueue, longQueue = brief, long }(briefQueue, longQueue)
	synctest.Test(t, func(t *testing.T) {
		briefQueue, longQueue, grammars = make(queue, 1), make(queue, 1), newLRU[*Grammar](grammarCacheBytes)
		test(t)
	})
}

func compileLater(ctx context.Context, spec Spec) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := Compile(ctx, spec)
		done <- err
	}()
	synctest.Wait()
	return done
}

func TestOnlyNewAndComplexGrammarsWaitForOthersToCompile(t *testing.T) {
	withFreshQueues(t, func(t *testing.T) {
		longQueue <- struct{}{}
		waiting := compileLater(t.Context(), slowToCompile)
		if mustCompile(t, JSONObject()); len(waiting) > 0 {
			t.Error("a complex grammar was compiled out of turn")
		}
		<-longQueue
		if err := <-waiting; err != nil {
			t.Error(err)
		}
		briefQueue <- struct{}{}
		longQueue <- struct{}{}
		mustCompile(t, slowToCompile)
	})
}

func TestACallerThatLeavesGivesUpItsPlaceAndFailsNobodyElse(t *testing.T) {
	withFreshQueues(t, func(t *testing.T) {
		longQueue <- struct{}{}
		ctx, leave := context.WithCancel(t.Context())
		first := compileLater(ctx, slowToCompile)
		second := compileLater(t.Context(), slowToCompile)
		leave()
		if err := <-first; !errors.Is(err, context.Canceled) {
			t.Errorf("the caller that left got %v", err)
		}
		<-longQueue
		if err := <-second; err != nil {
			t.Errorf("the caller that stayed got %v", err)
		}
	})
}

// endsUnnoticed has ended, but only Err says so, as if that came once the work had begun.
type endsUnnoticed struct{ context.Context }

func (endsUnnoticed) Err() error { return context.Canceled }

func TestACompilationEndsWithItsRequest(t *testing.T) {
	spec := Schema("s", []byte(`{"pattern": "^[ab]*a[ab]{30}$"}`))
	if _, err := Compile(endsUnnoticed{t.Context()}, spec); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAHugePropertyNameIsRefusedCheaplyAndWithItsCause(t *testing.T) {
	name := strings.Repeat("q", 300_000)
	for value, cause := range map[string]string{"{}": "too large", "5": "must be a schema"} {
		var err error
		allocations := testing.AllocsPerRun(1, func() {
			_, err = Compile(t.Context(), Schema("s", []byte(`{"properties":{"`+name+`":`+value+`}}`)))
		})
		if shown := fmt.Sprintf("%.500v", err); !strings.Contains(shown, cause) || allocations > 10_000 {
			t.Errorf("%v allocations ended in %s", allocations, shown)
		}
	}
}

func TestTheCacheOfGrammarsIsBoundedInBytes(t *testing.T) {
	const capacity = 2 << 20
	defer func(usual *lru[*Grammar]) { grammars = usual }(grammars)
	grammars = newLRU[*Grammar](capacity)
	before := liveBytes()
	for i := range 400 {
		mustCompile(t, Schema("s", fmt.Appendf(nil, `{"properties": {"field_%d": {"type": "string"}}}`, i)))
	}
	if grown := liveBytes() - before; grown < capacity/2 || grown > capacity*5/4 {
		t.Errorf("a cache of %d bytes takes %d", capacity, grown)
	}
}

func TestAMatcherKeepsABoundedAmountOfAnAmbiguousOutput(t *testing.T) {
	schema := `{"anyOf": [` + numbered(150, `{"type": "array", "items": {"$ref": "#"}, "minItems": 1, "maxItems": <n+1>}`) + `, {"type": "null"}]}`
	m := mustCompile(t, Schema("s", []byte(schema))).Matcher(NewVocabulary([][]byte{[]byte("[")}))
	before := liveBytes()
	var err error
	for tokens := 0; err == nil && tokens < 200; tokens++ {
		err = m.Advance(0)
	}
	if grown := liveBytes() - before; !errors.Is(err, errKeepsTooMuch) || grown > m.Bytes()*5/4 || grown < m.Bytes()/2 {
		t.Errorf("the matcher takes %d bytes, counts %d, and ended with %v", grown, m.Bytes(), err)
	}
}

func TestALongPlainOutputMakesAMatcherKeepNothing(t *testing.T) {
	m := mustCompile(t, Schema("s", []byte(`{"type": "array"}`))).Matcher(NewVocabulary([][]byte{[]byte("["), []byte(`{"a": [1]}, `)}))
	for i := range 5000 {
		if err := m.Advance(int32(min(i, 1))); err != nil || m.Bytes() > 8<<10 {
			t.Fatalf("after %d tokens the matcher keeps %d bytes: %v", i, m.Bytes(), err)
		}
	}
}

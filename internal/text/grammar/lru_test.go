package grammar

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestCallersThatMissTogetherBuildOnce(t *testing.T) {
	const callers = 50
	cache := newLRU[int](1)
	var started, builds atomic.Int32
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			started.Add(1)
			value, err := cache.load(digest{}, func() (int, int, error) {
				for builds.Add(1); started.Load() < callers; {
					runtime.Gosched()
				}
				return 7, 1, nil
			})
			if value != 7 || err != nil {
				t.Errorf("got %d, %v", value, err)
			}
		})
	}
	if group.Wait(); builds.Load() != 1 {
		t.Errorf("the value was built %d times", builds.Load())
	}
}

package responses

import (
	"strings"
	"testing"
)

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	var c itemCache
	third := strings.Repeat("x", cacheBytes/3)
	c.put(item{id: "a", text: third})
	c.put(item{id: "b", text: third})
	c.get("a")
	c.put(item{id: "c", text: third})
	for id, want := range map[string]bool{"a": true, "b": false, "c": true} {
		if _, found := c.get(id); found != want {
			t.Errorf("%s is there: %t", id, found)
		}
	}
	c.put(item{id: "d", text: strings.Repeat("x", cacheBytes)})
	if c.bytes != 0 || len(c.byID) != 0 {
		t.Errorf("after an item over the limit, %d items take %d bytes", len(c.byID), c.bytes)
	}
}

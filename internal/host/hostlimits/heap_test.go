package hostlimits

import "testing"

func TestTheHeapLeavesRoomForTheRest(t *testing.T) {
	for _, c := range []struct {
		room           Room
		reserved, want int64
	}{
		{Room{1e9, hostBound}, 0, 0},
		{Room{1e9, "a group"}, 0, 900e6},
		{Room{1e9, "a group"}, 240e6, 684e6},
		{Room{1e9, "a group"}, 2e9, leastHeapLimit},
	} {
		if got := heapLimit(c.room, c.reserved); got != c.want {
			t.Errorf("%v less %d gives %d, want %d", c.room, c.reserved, got, c.want)
		}
	}
}

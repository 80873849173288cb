package hostlimits

import (
	"log/slog"
	"os"
	"runtime/debug"
)

// leastHeapLimit keeps the collector from running all the time in a group that is overcommitted.
const leastHeapLimit = 512 << 20

// LimitHeap makes Go collect garbage sooner as the process nears its control group's memory
// limit. Otherwise the heap grows to twice its live size, and the kernel may kill the process for
// garbage. reserved is what the process will yet take outside the heap. GOMEMLIMIT overrules this.
func LimitHeap(reserved int64, log *slog.Logger) {
	room, known := FreeMemory()
	if limit := heapLimit(room, reserved); known && limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit)
		log.Info("garbage is collected sooner near a memory limit", "heap_bytes", limit, "bound", room.Bound)
	}
}

// heapLimit is 0 without a group's limit, since the host's free memory says little about later.
func heapLimit(room Room, reserved int64) int64 {
	if room.Bound == hostBound {
		return 0
	}
	return max((room.Bytes-reserved)/10*9, leastHeapLimit)
}

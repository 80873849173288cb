package worker

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/baton-serving/baton/internal/host/hostlimits"
)

// skipRoomCheck is for hosts that understate their free memory, as those with ZFS do.
const skipRoomCheck = "BATON_SKIP_MEMORY_CHECK"

// checkHostRoom refuses weights that the kernel would end the process for, with no word of why.
func checkHostRoom(bytes int64) error {
	room, known := hostlimits.FreeMemory()
	if !known || bytes <= room.Bytes || os.Getenv(skipRoomCheck) == "1" {
		return nil
	}
	return fmt.Errorf("the model does not fit in RAM: its weights need another %d MiB, and %s leaves %d MiB. Each CPU worker holds a copy of its own (%s=1 loads it anyway)",
		bytes>>20, room.Bound, room.Bytes>>20, skipRoomCheck)
}

// defaultHostPool is wanted, or less if the worker would be killed as that and the tiers fill.
func defaultHostPool(wanted, tierBytes int64, log *slog.Logger) int64 {
	room, known := hostlimits.FreeMemory()
	if !known || os.Getenv(skipRoomCheck) == "1" {
		return wanted
	}
	bytes := hostPoolWithin(wanted, max(room.Bytes-tierBytes, room.Bytes/4))
	if bytes < wanted {
		log.Warn("little RAM is left, so the KV pool is smaller than usual; --kv-cache-memory-bytes sets it",
			"pool_bytes", bytes, "available_bytes", room.Bytes, "bound", room.Bound)
	}
	return bytes
}

// hostPoolWithin leaves requests and grammars what they take at their default limits, if it can.
func hostPoolWithin(wanted, room int64) int64 {
	const forRequests = 768 << 20
	return min(wanted, max(room/4, room-forRequests))
}

// warnOfLargeHostKV only warns, because the pool and the tiers take RAM as they fill, and may never fill.
func warnOfLargeHostKV(bytes int64, log *slog.Logger) {
	if room, known := hostlimits.FreeMemory(); known && bytes > room.Bytes {
		log.Warn("the KV pool is larger than the RAM that is left, with its tiers, so the worker may be killed as it fills; lower --kv-cache-memory-bytes or --kv-offloading-size",
			"kv_bytes", bytes, "available_bytes", room.Bytes, "bound", room.Bound)
	}
}

package hostlimits

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

// Room is RAM that is free, or that caches would give up. Swap does not count.
type Room struct {
	Bytes int64
	// Bound names the limit that applies, for messages.
	Bound string
}

const hostBound = "the host"

// FreeMemory is how much more RAM this process can take before the kernel kills it.
// It reports false where the system does not say, as outside Linux.
func FreeMemory() (Room, bool) { return available(os.DirFS("/")) }

// A hierarchy is one version of the memory controller.
type hierarchy struct {
	controller, limit, usage string
	// reclaimable are the parts of usage, in memory.stat, that the kernel can reclaim.
	reclaimable []string
}

var hierarchies = []hierarchy{
	{unifiedController, "memory.max", "memory.current", []string{"active_file", "inactive_file", "slab_reclaimable"}},
	{"memory", "memory.limit_in_bytes", "memory.usage_in_bytes", []string{"total_active_file", "total_inactive_file"}},
}

func available(root fs.FS) (Room, bool) {
	kibibytes, ok := readTable(root, "proc/meminfo")["MemAvailable:"]
	if !ok {
		return Room{}, false
	}
	room := Room{kibibytes << 10, hostBound}
	for _, h := range hierarchies {
		for _, dir := range cgroupFolders(root, h.controller) {
			room = h.narrow(room, root, dir)
		}
	}
	return room, true
}

// narrow applies the limit of one group.
func (h hierarchy) narrow(room Room, root fs.FS, dir string) Room {
	if limit, ok := readNumber(root, path.Join(dir, h.limit)); ok {
		used, _ := readNumber(root, path.Join(dir, h.usage))
		stat := readTable(root, path.Join(dir, "memory.stat"))
		for _, key := range h.reclaimable {
			used -= stat[key]
		}
		if left := max(limit-max(used, 0), 0); left < room.Bytes {
			room = Room{left, "the limit in /" + path.Join(dir, h.limit)}
		}
	}
	return room
}

func readNumber(root fs.FS, name string) (int64, bool) {
	number, err := strconv.ParseInt(strings.TrimSpace(readText(root, name)), 10, 64)
	return number, err == nil
}

// readTable reads lines that start with a name and a number.
func readTable(root fs.FS, name string) map[string]int64 {
	table := map[string]int64{}
	for line := range strings.Lines(readText(root, name)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			if number, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
				table[fields[0]] = number
			}
		}
	}
	return table
}

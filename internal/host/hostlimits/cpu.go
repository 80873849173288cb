package hostlimits

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

// Cores is how many threads this process can keep computing. It is bounded by
// affinity, GOMAXPROCS and the CPU limits of control groups.
//
// Go's own count rounds a limit up, and to no less than 2. That suits goroutines
// that mostly wait. Threads that compute would use the period's quota early, and
// all stand still for the rest of it.
func Cores() int { return withinLimits(os.DirFS("/"), min(runtime.GOMAXPROCS(0), runtime.NumCPU())) }

func withinLimits(root fs.FS, cores int) int {
	narrow := func(limit string) {
		// No limit is written as "max" or -1.
		var quota, period int
		if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
			cores = min(cores, max(1, quota/period))
		}
	}
	for _, folder := range cgroupFolders(root, unifiedController) {
		narrow(readText(root, folder+"/cpu.max"))
	}
	for _, folder := range cgroupFolders(root, "cpu") {
		narrow(readText(root, folder+"/cpu.cfs_quota_us") + " " + readText(root, folder+"/cpu.cfs_period_us"))
	}
	return cores
}

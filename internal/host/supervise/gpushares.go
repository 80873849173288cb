package supervise

import (
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/cluster/discovery"
)

// gpuShare is one worker's place on a GPU.
type gpuShare struct {
	gpu string
	// sharers counts the workers on that GPU, this one included.
	sharers int
}

// memory divides utilization among the sharers, and rounds down so that their
// parts never add up to more.
func (s gpuShare) memory(utilization float64) float64 {
	const steps = 1e6
	return math.Floor(math.Round(utilization*steps)/float64(s.sharers)) / steps
}

// shareGPUs gives each worker its own GPU. With too few, workers share with
// those of their own role wherever every role can have a GPU: prefill beside
// decode would bring back the stalls that splitting them removes.
func shareGPUs(gpus []string, roles []discovery.Role) []gpuShare {
	var groups [][]int // of workers, by role
	for worker, role := range roles {
		if group := slices.IndexFunc(groups, func(group []int) bool { return roles[group[0]] == role }); group >= 0 {
			groups[group] = append(groups[group], worker)
		} else {
			groups = append(groups, []int{worker})
		}
	}
	if len(gpus) < len(groups) {
		groups = [][]int{slices.Concat(groups...)}
	}
	shares := make([]gpuShare, len(roles))
	for group, count := range allot(groups, min(len(gpus), len(roles))) {
		workers := groups[group]
		for i, worker := range workers {
			slot := i % count
			shares[worker] = gpuShare{gpus[slot], (len(workers) - slot + count - 1) / count}
		}
		gpus = gpus[count:]
	}
	return shares
}

// allot gives every group one GPU, and each of the rest to the most crowded group.
func allot(groups [][]int, gpus int) []int {
	counts := slices.Repeat([]int{1}, len(groups))
	for range gpus - len(groups) {
		crowded := 0
		for i := range groups {
			if len(groups[i])*counts[crowded] > len(groups[crowded])*counts[i] {
				crowded = i
			}
		}
		counts[crowded]++
	}
	return counts
}

// handsOffWithinAGPU reports whether any worker could send KV to another on its own GPU.
func handsOffWithinAGPU(shares []gpuShare, roles []discovery.Role) bool {
	for from := range roles {
		for to := range roles {
			if from != to && shares[from].gpu == shares[to].gpu && roles[from].Exports() && roles[to].Imports() {
				return true
			}
		}
	}
	return false
}

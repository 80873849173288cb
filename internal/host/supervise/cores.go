package supervise

// shareCores gives each of workers its own run of cores. With too few cores,
// workers take one each in turn, and shared is true.
func shareCores(cores []int, workers int) (shares [][]int, shared bool) {
	shared = len(cores) < workers
	for i := range workers {
		if shared {
			shares = append(shares, []int{cores[i%len(cores)]})
		} else {
			shares = append(shares, cores[i*len(cores)/workers:(i+1)*len(cores)/workers])
		}
	}
	return shares, shared
}

func firstCores(count int) []int {
	cores := make([]int, count)
	for i := range cores {
		cores[i] = i
	}
	return cores
}

package supervise

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// usableCores lists the CPUs that this process may run on, with the threads of
// one physical core next to each other, so that workers do not share one.
func usableCores() []int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return firstCores(runtime.NumCPU())
	}
	var cores []int
	physical := map[int]int{}
	for cpu := 0; len(cores) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cores, physical[cpu] = append(cores, cpu), firstSibling(cpu)
		}
	}
	slices.SortStableFunc(cores, func(a, b int) int { return cmp.Compare(physical[a], physical[b]) })
	return cores
}

func firstSibling(cpu int) int {
	first := cpu
	if list, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)); err == nil {
		_, _ = fmt.Sscanf(string(list), "%d", &first) // first keeps its value if the list is odd
	}
	return first
}

// startOnCores forks from a thread that is pinned, so that the child and every
// thread that it makes are pinned from the start.
func startOnCores(cmd *exec.Cmd, cores []int) error {
	if len(cores) == 0 {
		return cmd.Start()
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so no other goroutine gets the pinned thread
		var set unix.CPUSet
		for _, core := range cores {
			set.Set(core)
		}
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			started <- fmt.Errorf("cannot pin to cores %v: %w", cores, err)
			return
		}
		started <- cmd.Start()
	}()
	return <-started
}

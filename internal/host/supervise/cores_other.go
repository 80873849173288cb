//go:build !linux

package supervise

import (
	"os/exec"
	"runtime"
)

func usableCores() []int { return firstCores(runtime.NumCPU()) }

// startOnCores cannot pin here. Workers are still held to their share by --threads.
func startOnCores(cmd *exec.Cmd, _ []int) error { return cmd.Start() }

package doctor

import "testing"

func TestDevSHMMattersOnlyToGPUWorkersAndDockersDefaultIsTooSmall(t *testing.T) {
	if cpu, gpu := checkSharedMemory(false), checkSharedMemory(true); len(cpu) != 1 || cpu[0].Status != OK || len(gpu) != 2 {
		t.Errorf("for CPUs %+v, for GPUs %+v", cpu, gpu)
	}
	if small, large := checkDevSHM(64<<20), checkDevSHM(1<<30); small.Status != Warning || large.Status != OK {
		t.Errorf("64 MiB: %+v; 1 GiB: %+v", small, large)
	}
}

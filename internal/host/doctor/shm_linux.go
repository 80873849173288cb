package doctor

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	// trialBytes is more than a pair of workers takes, and is never touched.
	trialBytes = 64 << 20
	// ampleDevSHM is more than Docker's 64 MiB, in which NCCL is known to run out.
	ampleDevSHM = 256 << 20
)

// checkSharedMemory covers the System V segments of the shm connector and, for
// GPU workers, the /dev/shm in which NCCL keeps its own.
func checkSharedMemory(gpu bool) []Check {
	check := Check{Name: "shm", Status: OK, Detail: "System V shared memory works"}
	if err := trySegment(); err != nil {
		check.Status, check.Detail = Warning, fmt.Sprintf("cannot use a System V segment of %s: %v", humanize.IBytes(trialBytes), err)
		check.Advice = "CPU workers will hand KV over by TCP. Raise kernel.shmmax, kernel.shmall and kernel.shmmni, or let the sandbox call shmget."
	}
	if !gpu {
		return []Check{check}
	}
	var room unix.Statfs_t
	_ = unix.Statfs("/dev/shm", &room) // if it is missing, there is no room
	return []Check{check, checkDevSHM(room.Bavail * uint64(room.Bsize))}
}

func trySegment() error {
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, trialBytes, unix.IPC_CREAT|0o600)
	if err != nil {
		return err
	}
	memory, attachErr := unix.SysvShmAttach(id, 0, 0)
	_, removeErr := unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	if attachErr != nil {
		return attachErr
	}
	return cmp.Or(removeErr, unix.SysvShmDetach(memory))
}

func checkDevSHM(freeBytes uint64) Check {
	check := Check{Name: "dev_shm", Status: OK, Detail: humanize.IBytes(freeBytes) + " free in /dev/shm"}
	if freeBytes < ampleDevSHM {
		check.Status, check.Advice = Warning, "NCCL may run out of it. Start a container with --shm-size 1g or --ipc host."
	}
	return check
}

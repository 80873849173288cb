//go:build !linux

package doctor

func checkSharedMemory(bool) []Check {
	return []Check{{Name: "shm", Status: Absent, Detail: "the shm connector needs Linux; KV goes by TCP"}}
}

package doctor

/*
#include <stddef.h>

static int cublaslt_version(void *function) { return (int)((size_t (*)(void))function)(); }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"

	"github.com/pebbe/zmq4"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/nccl"
)

// optionalLibrary is one of NVIDIA's that a GPU worker uses if it finds it.
type optionalLibrary struct {
	name string
	// override is the variable that names its file.
	override string
	// open returns its version and file, or an error and whether installing it would help.
	open    func() (detail string, missing bool, err error)
	without string
	// wheel12 and wheel13 are its Python packages for CUDA 12 and 13.
	wheel12, wheel13 string
}

var (
	libNCCL = optionalLibrary{
		name: "nccl", override: driver.LibNCCL.Override, open: openNCCL,
		without: "Without it KV goes by CUDA IPC within a host and by TCP between hosts.",
		wheel12: "nvidia-nccl-cu12", wheel13: "nvidia-nccl-cu13",
	}
	libCUBLASLt = optionalLibrary{
		name: "cublaslt", override: driver.LibCUBLASLt.Override, open: openCUBLASLt,
		without: "Without it Baton's own kernel does every matrix product.",
		wheel12: "nvidia-cublas-cu12", wheel13: "nvidia-cublas",
	}
)

func openNCCL() (detail string, missing bool, err error) {
	library, err := nccl.Load()
	if err != nil {
		return "", errors.Is(err, nccl.ErrNoLibrary) || errors.Is(err, nccl.ErrTooOld), err
	}
	return fmt.Sprintf("%v, %s", library.Version, library.Path), false, nil
}

func openCUBLASLt() (detail string, missing bool, err error) {
	object, err := driver.LibCUBLASLt.Open()
	if err != nil {
		return "", true, err
	}
	function, err := object.Symbol("cublasLtGetVersion")
	if err != nil {
		return "", true, err
	}
	version := int(C.cublaslt_version(function))
	return fmt.Sprintf("%d.%d.%d, %s", version/10000, version/100%100, version%100, object.Path), false, nil
}

// check advises the build that suits the driver. cudaMajor is 0 if there is none.
func (l optionalLibrary) check(cudaMajor int) Check {
	detail, missing, err := l.open()
	switch {
	case err == nil:
		return Check{Name: l.name, Status: OK, Detail: detail}
	case !missing:
		return Check{Name: l.name, Status: Warning, Detail: err.Error(), Advice: l.without}
	case os.Getenv(l.override) != "":
		return Check{Name: l.name, Status: Problem, Detail: err.Error(), Advice: "Correct or unset " + l.override + "."}
	case cudaMajor == 0:
		return Check{Name: l.name, Status: Absent, Detail: "only GPU workers use it"}
	}
	wheel := l.wheel13
	if cudaMajor == 12 {
		wheel = l.wheel12
	}
	return Check{Name: l.name, Status: Absent, Detail: err.Error(), Advice: l.without + " To get it: pip install --upgrade " + wheel}
}

// checkZMQ cannot fail: the binary does not start without the library.
func checkZMQ() Check {
	major, minor, patch := zmq4.Version()
	return Check{Name: "libzmq", Status: OK, Detail: fmt.Sprintf("%d.%d.%d", major, minor, patch)}
}

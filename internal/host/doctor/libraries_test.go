package doctor

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestCUBLASLtGivesItsVersion(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cublaslt.so")
	if out, err := exec.Command("cc", "-shared", "-fPIC", "-o", path, "testdata/cublaslt.c").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Setenv(libCUBLASLt.override, path)
	if got := libCUBLASLt.check(13); got.Status != OK || got.Detail != "13.1.2, "+path {
		t.Errorf("%+v", got)
	}
	t.Setenv(libCUBLASLt.override, path+".absent")
	if got := libCUBLASLt.check(13); got.Status != Problem || !strings.Contains(got.Advice, libCUBLASLt.override) {
		t.Errorf("with a wrong override: %+v", got)
	}
}

func TestTheAdviceForAMissingLibrarySuitsTheDriver(t *testing.T) {
	t.Setenv(libNCCL.override, "")
	missing := libNCCL
	missing.open = func() (string, bool, error) { return "", true, errors.New("not found") }
	for cudaMajor, wheel := range map[int]string{0: "", 12: "nvidia-nccl-cu12", 13: "nvidia-nccl-cu13"} {
		got := missing.check(cudaMajor)
		if _, advised, _ := strings.Cut(got.Advice, "pip install --upgrade "); got.Status != Absent || advised != wheel {
			t.Errorf("with CUDA %d: %+v", cudaMajor, got)
		}
	}
}

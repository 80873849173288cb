package driver_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

func TestLoadSaysWhyItFailsInOneLine(t *testing.T) {
	for _, test := range []struct {
		name, variable string
		want           error
		text           string
	}{
		{"no file", "BATON_LIBCUDA=/missing/libcuda.so.1", driver.ErrNoDriver, "BATON_LIBCUDA: /missing/libcuda.so.1"},
		{"another library", "BATON_LIBCUDA=libm.so.6", driver.ErrNoDriver, "has no cuDriverGetVersion"},
		{"old", "STANDIN_DRIVER_VERSION=11080", driver.ErrDriverTooOld, "CUDA 11.8, and Baton needs CUDA 12.0 (driver 525.60.13)"},
		{"no device", "STANDIN_DEVICES=0", driver.ErrNoDevice, "finds none"},
		{"all hidden", "CUDA_VISIBLE_DEVICES=", driver.ErrNoDevice, `CUDA_VISIBLE_DEVICES=""`},
	} {
		t.Run(test.name, func(t *testing.T) {
			standin.Isolate(t, []string{test.variable}, func() {
				_, err := driver.Load()
				gputest.Fails(t, err, test.want)
				if !strings.Contains(err.Error(), test.text) || strings.Contains(err.Error(), "\n") {
					t.Errorf("got %q, want one line with %q", err, test.text)
				}
			})
		})
	}
}

func TestALibraryIsFoundInCondaAndInWheels(t *testing.T) {
	standin.Require(t)
	for variable, dir := range map[string]string{
		"CONDA_PREFIX": "lib",
		"VIRTUAL_ENV":  "lib/python3.12/site-packages/nvidia/example/lib",
	} {
		t.Run(variable, func(t *testing.T) {
			prefix, name := t.TempDir(), "lib"+variable+".so.1"
			library := driver.Library{Override: "BATON_LIBEXAMPLE", Names: []string{name}, WheelDirs: []string{"nvidia/example/lib"}}
			t.Setenv(variable, prefix)
			if _, err := library.Open(); err == nil || !strings.Contains(err.Error(), "not found (BATON_LIBEXAMPLE") {
				t.Errorf("with no file: %v", err)
			}

			path := filepath.Join(prefix, dir, name)
			gputest.OK(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("not a library"), 0o644))
			if _, err := library.Open(); err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("with a broken file: %v", err)
			}

			gputest.OK(t, os.Remove(path), os.Symlink(os.Getenv("BATON_LIBCUDA"), path))
			object, err := library.Open()
			gputest.OK(t, err)
			if _, err := object.Symbol("cuInit"); err != nil {
				t.Error(err)
			}
			if _, err := object.Symbol("cuMissing"); err == nil {
				t.Error("found a symbol that does not exist")
			}
		})
	}
}

func TestADeviceDescribesItself(t *testing.T) {
	gpu := gputest.Open(t, 0)
	device := gpu.Context.Device()
	free, total, err := gpu.Context.MemoryInfo()
	gputest.OK(t, err)
	for claim, holds := range map[string]bool{
		"name":          standin.Real() || strings.Contains(device.Name, "stand-in"),
		"UUID":          regexp.MustCompile(`^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(device.UUID),
		"processors":    device.Major >= 8 && device.Multiprocessors > 0,
		"shared memory": device.SharedPerBlockOptIn > 48<<10,
		"memory":        0 < free && free <= total && total <= device.TotalMemory,
	} {
		if !holds {
			t.Errorf("wrong %s in %+v, with %d of %d bytes free", claim, device, free, total)
		}
	}
}

func TestTheContextOutlivesAllButItsLastReference(t *testing.T) {
	gpu := gputest.Open(t, 0)
	memory := gpu.Upload([]byte("kept"))
	second, err := gpu.Context.Device().Retain()
	gputest.OK(t, err)
	gputest.OK(t, second.Close(), second.Close())
	gpu.Expect(memory, []byte("kept"))

	_, err = second.Alloc(1)
	gputest.Fails(t, err, driver.ErrInvalidContext)
	gputest.Fails(t, second.Do(func() error { return nil }), driver.ErrInvalidContext)
}

func TestRunningOutOfMemoryNamesTheSize(t *testing.T) {
	_, err := gputest.Open(t, 0).Context.Alloc(1 << 42)
	gputest.Fails(t, err, driver.ErrOutOfMemory)
	if text := err.Error(); !strings.Contains(text, "4398046511104 bytes") || !strings.Contains(text, "CUDA_ERROR_OUT_OF_MEMORY") {
		t.Error(text)
	}
}

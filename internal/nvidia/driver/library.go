package driver

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __linux__
#include <link.h>
#endif

// dlerror is per thread, so it is read within the same cgo call.
static void *open_library(const char *name, char *failure, size_t size) {
	void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	if (!handle) snprintf(failure, size, "%s", dlerror());
	return handle;
}

static const char *library_path(void *handle, const char *fallback) {
#ifdef __linux__
	struct link_map *map;
	if (dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0) return map->l_name;
#endif
	return fallback;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"unsafe"
)

// Library says where one of NVIDIA's shared libraries may be.
type Library struct {
	// Override is the environment variable that names the file. If it is set,
	// no other file is tried.
	Override string
	// Names are the file names, in order of preference.
	Names []string
	// WheelDirs are where NVIDIA's wheels put it, under Python's site-packages.
	WheelDirs []string
}

// The libraries that Baton uses.
var (
	LibCUDA     = Library{Override: "BATON_LIBCUDA", Names: []string{"libcuda.so.1"}}
	LibNCCL     = Library{Override: "BATON_LIBNCCL", Names: []string{"libnccl.so.2"}, WheelDirs: []string{"nvidia/nccl/lib"}}
	LibCUBLASLt = Library{
		Override:  "BATON_LIBCUBLASLT",
		Names:     []string{"libcublasLt.so.13", "libcublasLt.so.12"},
		WheelDirs: []string{"nvidia/cu13/lib", "nvidia/cublas/lib"},
	}
)

// SharedObject is an open library. It is never closed: NVIDIA's libraries run
// threads of their own.
type SharedObject struct {
	// Path is the file that was loaded.
	Path   string
	handle unsafe.Pointer
}

// Open loads the first copy that it can. It tries the override, the loader's
// path, the CUDA toolkit, the conda environment and Python's site-packages.
func (l Library) Open() (*SharedObject, error) {
	if path := os.Getenv(l.Override); path != "" {
		object, err := openSharedObject(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.Override, err)
		}
		return object, nil
	}
	var broken error // a copy that exists and does not load says more than "not found"
	for _, candidate := range l.candidates() {
		object, err := openSharedObject(candidate)
		if err == nil {
			return object, nil
		}
		if broken == nil && filepath.IsAbs(candidate) {
			broken = err
		}
	}
	if broken != nil {
		return nil, broken
	}
	return nil, fmt.Errorf("%s not found (%s may name its file)", strings.Join(l.Names, " or "), l.Override)
}

// candidates returns the bare names, for the loader to search, and then the
// copies that exist elsewhere.
func (l Library) candidates() []string {
	// GKE mounts the driver in /usr/local/nvidia, and WSL in /usr/lib/wsl.
	dirs := []string{"/usr/local/cuda/lib64", "/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"}
	if conda := os.Getenv("CONDA_PREFIX"); conda != "" {
		dirs = append(dirs, filepath.Join(conda, "lib"))
	}
	for _, packages := range sitePackages() {
		for _, dir := range l.WheelDirs {
			dirs = append(dirs, filepath.Join(packages, dir))
		}
	}
	candidates := append([]string(nil), l.Names...)
	for _, dir := range dirs {
		for _, name := range l.Names {
			path := filepath.Join(dir, name)
			if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
				candidates = append(candidates, path)
			}
		}
	}
	return candidates
}

// sitePackages finds Python's package folders without running Python.
func sitePackages() []string {
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	var dirs []string
	for _, prefix := range append(prefixes, "/usr/local", "/usr") {
		if prefix != "" {
			// A prefix that is a malformed pattern just matches nothing.
			matches, _ := filepath.Glob(filepath.Join(prefix, "lib*", "python3*", "*-packages"))
			dirs = append(dirs, matches...)
		}
	}
	return dirs
}

func openSharedObject(name string) (*SharedObject, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	var failure [1024]C.char
	handle := C.open_library(cName, &failure[0], C.size_t(len(failure)))
	if handle == nil {
		return nil, errors.New(C.GoString(&failure[0]))
	}
	return &SharedObject{Path: C.GoString(C.library_path(handle, cName)), handle: handle}, nil
}

// Handle is what dlopen returned, for dlsym.
func (o *SharedObject) Handle() unsafe.Pointer { return o.handle }

// Symbol returns the address of a function.
func (o *SharedObject) Symbol(name string) (unsafe.Pointer, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	address := C.dlsym(o.handle, cName)
	if address == nil {
		return nil, fmt.Errorf("%s has no %s", o.Path, name)
	}
	return address, nil
}

package standin

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// ErrUnsupported is the error of [Build] on other platforms.
var ErrUnsupported = errors.New("the stand-in GPU libraries run only on Linux")

// sourceDirs hold all that the libraries are compiled from, relative to the repository.
var sourceDirs = []string{"internal/testkit/standin", "internal/nvidia/driver", "internal/nvidia/nccl"}

var (
	commonFlags = []string{"-std=c++20", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall"}
	driverFlags = []string{"-O1", "-Wextra"}
)

// interpreterFlags let the compiler vectorise loops over lanes with all that this
// CPU has, and keep each operation's rounding as it is written.
func interpreterFlags() []string {
	flags := []string{
		"-O2", "-Wextra", "-march=native", "-ftree-vectorize", "-fwrapv", "-fno-strict-aliasing",
		"-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math",
	}
	if runtime.GOARCH == "amd64" {
		flags = append(flags, "-mprefer-vector-width=512")
	}
	return flags
}

// processorFeatures keeps a library that was built for one CPU from being used on another.
func processorFeatures() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, all CPUs count as one
	return string(regexp.MustCompile(`(?m)^(flags|Features)\s*:.*`).Find(info))
}

// Build compiles the stand-ins with $CXX or g++, unless it has before, and
// returns their folder under the repository's .cache. Any number of processes
// may call it at once.
func Build() (dir string, err error) {
	if runtime.GOOS != "linux" {
		return "", ErrUnsupported
	}
	root, err := repositoryRoot()
	if err != nil {
		return "", err
	}
	key, err := sourceKey(root)
	if err != nil {
		return "", err
	}
	cache := filepath.Join(root, ".cache", "standin")
	dir = filepath.Join(cache, key)
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(cache, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(dir) {
		return dir, nil
	}
	// The folder gets its name only once it is complete.
	scratch, err := os.MkdirTemp(cache, "building-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := compileLibraries(root, scratch); err != nil {
		return "", fmt.Errorf("building the stand-in GPU libraries: %w", err)
	}
	return dir, os.Rename(filepath.Join(scratch, "lib"), dir)
}

// repositoryRoot tries this file's path, which -trimpath hides, and then the
// working directory's ancestors.
func repositoryRoot() (string, error) {
	_, file, _, _ := runtime.Caller(0)
	working, _ := os.Getwd() // a failure leaves the other way
	for _, dir := range []string{file, working} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if exists(filepath.Join(dir, "internal", "testkit", "standin", "libcuda")) {
				return dir, nil
			}
		}
	}
	return "", errors.New("the stand-in GPU libraries' source is not here; BATON_TEST_GPU=real uses the host's libraries")
}

// sourceKey changes whenever the libraries would.
func sourceKey(root string) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, compiler(), commonFlags, driverFlags, interpreterFlags(), processorFeatures())
	repository := os.DirFS(root)
	for _, dir := range sourceDirs {
		err := fs.WalkDir(repository, dir, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !slices.Contains([]string{".h", ".cpp"}, filepath.Ext(name)) {
				return err
			}
			source, err := fs.ReadFile(repository, name)
			fmt.Fprintf(hash, "%s %d\n%s", name, len(source), source)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), nil
}

// compileLibraries leaves the libraries in scratch/lib.
func compileLibraries(root, scratch string) error {
	sources := func(folder string) []string {
		names, _ := fs.Glob(os.DirFS(root), "internal/testkit/standin/"+folder+"/*.cpp") // the pattern is well formed
		return names
	}
	var compilers errgroup.Group
	compilers.SetLimit(runtime.GOMAXPROCS(0))
	// Several files go into one object because each would parse the same
	// standard headers, which takes most of the time.
	compile := func(name string, flags []string, files ...string) (object string) {
		object = filepath.Join(scratch, name+".o")
		includes := `#include "` + strings.Join(files, "\"\n#include \"") + "\"\n"
		compilers.Go(func() error {
			return runCompiler(root, includes, slices.Concat(flags, []string{"-xc++", "-c", "-", "-o", object}))
		})
		return object
	}
	cudaObjects := []string{
		compile("instructions", interpreterFlags(), sources("ptx/instructions")...),
		compile("interpreter", interpreterFlags(), sources("ptx")...),
		compile(libCUDA, driverFlags, sources("libcuda")...),
	}
	ncclObject := compile(libNCCL, driverFlags, sources("libnccl")...)

	lib := filepath.Join(scratch, "lib")
	if err := cmp.Or(compilers.Wait(), os.Mkdir(lib, 0o755)); err != nil {
		return err
	}
	link := func(name string, inputs ...string) error {
		flags := []string{"-shared", "-Wl,-z,defs,-rpath,$ORIGIN,-soname," + name, "-o", filepath.Join(lib, name)}
		return runCompiler(root, "", append(flags, inputs...))
	}
	if err := link(libCUDA, cudaObjects...); err != nil {
		return err
	}
	return link(libNCCL, ncclObject, filepath.Join(lib, libCUDA))
}

func runCompiler(root, input string, arguments []string) error {
	command := exec.Command(compiler(), slices.Concat(commonFlags, arguments)...)
	command.Dir, command.Stdin = root, strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", compiler(), err, output)
	}
	return nil
}

func compiler() string { return cmp.Or(os.Getenv("CXX"), "g++") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

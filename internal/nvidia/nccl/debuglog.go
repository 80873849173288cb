package nccl

// #include <stdlib.h>
import "C"

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// debugLog is the file that NCCL logs to, the only place where it names a
// transport. A log that cannot be read seems empty.
type debugLog struct {
	path string
	// private keeps our own file open, since path leads through its descriptor.
	private *os.File
}

// openDebugLog must run before NCCL first logs, when it reads its settings. It
// changes none of them if the user has made any.
func openDebugLog() *debugLog {
	if userConfiguresLog() {
		host, _ := os.Hostname() // without it the file is just not found
		host, _, _ = strings.Cut(host, ".")
		expand := strings.NewReplacer("%%", "%", "%h", host, "%p", strconv.Itoa(os.Getpid()))
		return &debugLog{path: expand.Replace(os.Getenv("NCCL_DEBUG_FILE"))}
	}
	file, path, err := newMemoryFile()
	if err != nil {
		return &debugLog{}
	}
	setNativeEnv("NCCL_DEBUG", "INFO")
	setNativeEnv("NCCL_DEBUG_SUBSYS", "INIT") // nothing that logs for each transfer
	setNativeEnv("NCCL_DEBUG_FILE", path)
	return &debugLog{path: path, private: file}
}

var debugSettingPattern = regexp.MustCompile(`(?m)^NCCL_DEBUG(_FILE)?=.`)

func userConfiguresLog() bool {
	if os.Getenv("NCCL_DEBUG") != "" || os.Getenv("NCCL_DEBUG_FILE") != "" {
		return true
	}
	files := []string{cmp.Or(os.Getenv("NCCL_CONF_FILE"), filepath.Join(os.Getenv("HOME"), ".nccl.conf")), "/etc/nccl.conf"}
	return slices.ContainsFunc(files, func(file string) bool {
		settings, _ := os.ReadFile(file) // NCCL also skips what it cannot read
		return debugSettingPattern.Match(settings)
	})
}

// setNativeEnv changes the C library's environment and not Go's, which child
// processes inherit: to them the path would mean some other file.
func setNativeEnv(name, value string) {
	cName, cValue := C.CString(name), C.CString(value)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cValue))
	C.setenv(cName, cValue, 1)
}

// end is the offset of the next line. It is 0 for a terminal or a pipe, which
// reading would block on.
func (l *debugLog) end() int64 {
	info, err := os.Stat(l.path)
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

// since returns what was logged after end returned start.
func (l *debugLog) since(start int64) string {
	size := l.end() - start
	if size <= 0 {
		return ""
	}
	file, err := os.Open(l.path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text := make([]byte, size)
	n, _ := file.ReadAt(text, start) // a part is as good
	return string(text[:n])
}

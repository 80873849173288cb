//go:build realmodel || (limits && linux)

package e2e

import (
	"fmt"
	"regexp"
	"strconv"
)

func (p *process) procFile(name string) string {
	return fmt.Sprintf("/proc/%d/%s", p.Process.Pid, name)
}

// peakBytes is the most resident memory that the process has had.
func (p *process) peakBytes() int {
	p.t.Helper()
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(readFile(p.t, p.procFile("status")))
	if found == nil {
		p.t.Fatalf("%s has ended", p.Name)
	}
	kilobytes, _ := strconv.Atoi(found[1])
	return kilobytes << 10
}

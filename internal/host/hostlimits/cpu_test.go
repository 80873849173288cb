package hostlimits

import (
	"testing"
	"testing/fstest"
)

func TestALimitIsRoundedDownToWholeCores(t *testing.T) {
	const unified, legacy = "0::/pod/app\n", "4:cpuset:/other\n3:cpu,cpuacct:/docker/abc\n"
	for name, c := range map[string]struct {
		groups string
		files  map[string]string
		want   int
	}{
		"no control groups":  {"", nil, 8},
		"no limit":           {unified, map[string]string{"pod/app/cpu.max": "max 100000\n"}, 8},
		"one CPU":            {unified, map[string]string{"pod/app/cpu.max": "100000 100000\n"}, 1},
		"a quarter":          {unified, map[string]string{"pod/app/cpu.max": "25000 100000\n"}, 1},
		"more than there is": {unified, map[string]string{"pod/app/cpu.max": "1600000 100000\n"}, 8},
		"a parent's 2.5":     {unified, map[string]string{"pod/app/cpu.max": "400000 100000\n", "pod/cpu.max": "250000 100000\n"}, 2},
		"version 1":          {legacy, map[string]string{"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 1},
		"version 1, none":    {legacy, map[string]string{"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "50000\n"}, 8},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for path, text := range c.files {
			root["sys/fs/cgroup/"+path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := withinLimits(root, 8); got != c.want {
			t.Errorf("%s: got %d cores, want %d", name, got, c.want)
		}
	}
}

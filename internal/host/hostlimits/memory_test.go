package hostlimits

import (
	"testing"
	"testing/fstest"
)

func TestAvailable(t *testing.T) {
	host := Room{8 << 10, "the host"}
	for name, c := range map[string]struct {
		files map[string]string
		want  Room
	}{
		"no control groups": {nil, host},
		"no limit":          {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, host},
		"a limit above the host's memory": {map[string]string{
			"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, host},
		"a parent's limit, less all but the page cache": {map[string]string{
			"proc/self/cgroup":                 "0::/pod/app\n",
			"sys/fs/cgroup/pod/app/memory.max": "4000\n",
			"sys/fs/cgroup/pod/memory.max":     "1000\n",
			"sys/fs/cgroup/pod/memory.current": "900\n",
			"sys/fs/cgroup/pod/memory.stat":    "anon 100\nactive_file 300\ninactive_file 500\n",
		}, Room{900, "the limit in /sys/fs/cgroup/pod/memory.max"}},
		"version 1, with the container's group as the root": {map[string]string{
			"proc/self/cgroup":                           "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "700\n",
			"sys/fs/cgroup/memory/memory.stat":           "total_inactive_file 200\n",
		}, Room{500, "the limit in /sys/fs/cgroup/memory/memory.limit_in_bytes"}},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemFree: 1 kB\nMemAvailable:   8 kB\n")}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, ok := available(root); !ok || got != c.want {
			t.Errorf("%s: got %+v, %v, want %+v", name, got, ok, c.want)
		}
	}
	if room, ok := available(fstest.MapFS{}); ok {
		t.Errorf("without /proc, got %+v", room)
	}
}

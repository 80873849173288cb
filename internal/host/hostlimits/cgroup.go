// Package hostlimits tells how many cores and how much RAM this process may use,
// by what the host has and by the limits of its Linux control groups.
package hostlimits

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// unifiedController is the controller's name for version 2, which has one hierarchy for all.
const unifiedController = ""

// cgroupFolders lists, under root, this process's group for a controller and all groups above
// it. That also finds a container's limit where its own group is mounted as the root.
func cgroupFolders(root fs.FS, controller string) (folders []string) {
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		if !slices.Contains(strings.Split(controllers, ","), controller) {
			continue
		}
		for group = path.Join("/", group); ; group = path.Dir(group) {
			folders = append(folders, path.Join("sys/fs/cgroup", controller, group))
			if group == "/" {
				break
			}
		}
	}
	return folders
}

// readText is empty for a file that cannot be read, which sets no limit.
func readText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

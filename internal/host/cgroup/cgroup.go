// Package cgroup finds the Linux control groups whose limits bind this process.
package cgroup

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Unified is the controller's name for version 2, which has one hierarchy for all.
const Unified = ""

// Folders lists, under root, this process's group for a controller and all groups above
// it. That also finds a container's limit where its own group is mounted as the root.
func Folders(root fs.FS, controller string) (folders []string) {
	for line := range strings.Lines(Read(root, "proc/self/cgroup")) {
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

// Read is empty for a file that cannot be read, which sets no limit.
func Read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

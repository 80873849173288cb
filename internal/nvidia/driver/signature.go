package driver

import (
	"regexp"
	"strconv"
)

var (
	entryPattern = regexp.MustCompile(`\.entry\s+([\w$]+)\s*\(([^)]*)\)`)
	// As in ".param .u64 name" or ".param .align 8 .b8 name[24]".
	parameterPattern = regexp.MustCompile(`\.param\s+(?:\.align\s+\d+\s+)?\.[bsuf](\d+)[^,\[]*(?:\[(\d+)\])?`)
)

// parameterSizes gives the size in bytes of each parameter of each kernel. The
// driver reads as many arguments as a kernel declares, whatever it was given,
// so only the PTX can tell that a launch is wrong.
func parameterSizes(ptx string) map[string][]int {
	kernels := map[string][]int{}
	for _, entry := range entryPattern.FindAllStringSubmatch(ptx, -1) {
		var sizes []int
		for _, parameter := range parameterPattern.FindAllStringSubmatch(entry[2], -1) {
			bits, _ := strconv.Atoi(parameter[1])
			elements, _ := strconv.Atoi(parameter[2]) // 0 for a scalar
			sizes = append(sizes, bits/8*max(elements, 1))
		}
		kernels[entry[1]] = sizes
	}
	return kernels
}

//go:build !linux

package hugepages

// Advise does nothing: only Linux takes such advice.
func Advise([]byte) {}

package standin_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
)

// header starts a module whose kernels share 1024 bytes of shared memory, called tile.
func header(target int) string {
	return fmt.Sprintf(".version 8.0\n.target sm_%d\n.address_size 64\n.shared .align 16 .b8 tile[1024];\n", target)
}

// entry makes a kernel of a body, which finds these set:
//
//	%thread, %block, %warp  its indices
//	%first, %second         whether it is in warp 0, or in warp 1
//	%leader                 whether it is thread 0
//	%data                   the kernel's parameter, an address
//	%mine                   %data + 4 * %thread
//	%slot                   tile + 4 * %thread
func entry(name, body string) string {
	return ".visible .entry " + name + `(.param .u64 data) {
	.reg .pred %p<4>, %first, %second, %leader;
	.reg .b16 %h<4>;
	.reg .b32 %r<16>, %thread, %block, %warp, %slot;
	.reg .b64 %rd<4>, %data, %mine;
	ld.param.u64 %data, [data];
	mov.u32 %thread, %tid.x;
	mov.u32 %block, %ctaid.x;
	shr.u32 %warp, %thread, 5;
	setp.eq.u32 %first, %warp, 0;
	setp.eq.u32 %second, %warp, 1;
	setp.eq.u32 %leader, %thread, 0;
	mad.wide.u32 %mine, %thread, 4, %data;
	mov.u32 %slot, tile;
	mad.lo.u32 %slot, %thread, 4, %slot;
` + body + "\n\tret;\n}\n"
}

// lineOf returns the number of the first line that holds the marker.
func lineOf(t *testing.T, ptx, marker string) int {
	t.Helper()
	before, _, found := strings.Cut(ptx, marker)
	if !found {
		t.Fatalf("the PTX has no %q", marker)
	}
	return 1 + strings.Count(before, "\n")
}

// compute runs one block of the module's kernel "test" on words, and returns what they become.
func compute(t *testing.T, gpu *gputest.GPU, ptx string, threads int, words []uint32) []uint32 {
	t.Helper()
	kernel, err := gputest.Keep(gpu.Context.LoadModule(ptx))(t).Function("test")
	gputest.OK(t, err)
	data, err := binary.Append(nil, binary.LittleEndian, words)
	gputest.OK(t, err)
	memory, host := gpu.Upload(data), gpu.Pinned(len(data))
	config := driver.LaunchConfig{Grid: driver.Dim{X: 1}, Block: driver.Dim{X: threads}}
	gputest.OK(t, gpu.Stream.Launch(kernel, config, driver.ArgOf(&memory)), gpu.Stream.CopyToHost(host, memory), gpu.Stream.Wait(gputest.Deadline(t)))
	results := make([]uint32, len(words))
	_, err = binary.Decode(host, binary.LittleEndian, results)
	gputest.OK(t, err)
	return results
}

// capability is 90 for sm_90.
func capability(gpu *gputest.GPU) int {
	device := gpu.Context.Device()
	return 10*device.Major + device.Minor
}

package standin_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// A faultCase is a kernel that is sound, or whose line marked "// here" is not.
type faultCase struct {
	blocks, threads int
	body            string
	want            string // in the report; empty if the kernel is sound
}

// A launcher is testdata/launch.cpp, which gives each case a process and so its own standard error.
type launcher string

func buildLauncher(t *testing.T) launcher {
	standin.Require(t)
	program, library := filepath.Join(t.TempDir(), "launch"), os.Getenv("BATON_LIBCUDA")
	output, err := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CXX"), "g++"), "-std=c++20", "testdata/launch.cpp",
		library, "-Wl,-rpath,"+filepath.Dir(library), "-o", program).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return launcher(program)
}

func (l launcher) run(t *testing.T, ptx string, env []string, blocks, threads int, steps ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), string(l), append([]string{fmt.Sprint(blocks), fmt.Sprint(threads)}, steps...)...)
	command.Stdin, command.Env = strings.NewReader(ptx), append([]string{"STANDIN_LOOP_LIMIT=100000"}, env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

// wantReport checks that a report names kernel, line, block and thread, or that there is none.
func wantReport(t *testing.T, output, ptx, want string) {
	t.Helper()
	pattern := `^result 0\n$`
	if want != "" {
		pattern = fmt.Sprintf(`^stand-in libcuda: kernel test, line %d, block \(\d+,0,0\), thread \(\d+,0,0\): .*%s.*\nresult 700\n$`, lineOf(t, ptx, "// here"), want)
	}
	if !regexp.MustCompile(pattern).MatchString(output) {
		t.Errorf("got %q, want %s", output, pattern)
	}
}

func (l launcher) check(t *testing.T, cases map[string]faultCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			ptx := header(90) + entry("test", test.body)
			steps := []string{"test", "fill", "test"} // the second launch runs backwards
			wantReport(t, l.run(t, ptx, nil, test.blocks, test.threads, steps...), ptx, test.want)
		})
	}
}

func TestPTXFaults(t *testing.T) {
	l := buildLauncher(t)
	t.Run("accesses", func(t *testing.T) { l.check(t, accessCases()) })
	t.Run("control", func(t *testing.T) { l.check(t, controlCases()) })
	t.Run("warps", func(t *testing.T) { l.check(t, warpRaceCases()) })
	t.Run("blocks", func(t *testing.T) { l.check(t, blockRaceCases()) })
	t.Run("early launches", l.checkEarlyLaunches)
	t.Run("races may be ignored", func(t *testing.T) {
		ptx := header(90) + entry("test", "st.global.u32 [%data], %block;")
		wantReport(t, l.run(t, ptx, []string{"STANDIN_CHECK_RACES=0"}, 2, 1, "test"), ptx, "")
	})
}

func accessCases() map[string]faultCase {
	return map[string]faultCase{
		"the last bytes":        {1, 32, "ld.global.u32 %r0, [%mine+3968]; ld.shared.u32 %r0, [%slot+896];", ""},
		"past global memory":    {1, 32, "ld.global.u32 %r0, [%mine+3972]; // here", "out-of-bounds read of global"},
		"before global memory":  {1, 32, "st.global.u8 [%mine+-1], 0; // here", "out-of-bounds write of global"},
		"past shared memory":    {1, 32, "st.shared.u32 [%slot+900], 0; // here", "out-of-bounds write of shared"},
		"null shared address":   {1, 1, "ld.shared.u32 %r0, [%thread]; // here", "out-of-bounds read of shared"},
		"past local memory":     {1, 2, ".local .b32 array[4]; ld.local.u32 %r0, [array+16]; // here", "out-of-bounds read of local"},
		"past the parameters":   {1, 1, "ld.param.u32 %r0, [data+8]; // here", "out-of-bounds read of parameter"},
		"a lane that is off":    {1, 32, "@%leader ld.global.u32 %r0, [%mine+4092];", ""},
		"misaligned vector":     {1, 2, "ld.global.v2.u32 {%r0, %r1}, [%mine]; // here", "misaligned read of global"},
		"misaligned matrix":     {1, 32, "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%slot]; // here", "misaligned read of shared"},
		"misaligned copy":       {1, 2, "cp.async.cg.shared.global [%slot], [%data], 16; // here", "misaligned write of shared"},
		"copy from outside":     {1, 1, "cp.async.cg.shared.global [tile], [%data+4096], 16; // here", "out-of-bounds read of global"},
		"copy of no bytes":      {1, 1, "cp.async.cg.shared.global [tile], [%data+4096], 16, 0; cp.async.wait_all;", ""},
		"prefetches":            {1, 1, "prefetch.global.L2 [%data+8192]; cp.async.bulk.prefetch.L2.global [%data], 4096;", ""},
		"bulk prefetch outside": {1, 1, "cp.async.bulk.prefetch.L2.global [%data+16], 4096; // here", "out-of-bounds read of global"},
	}
}

func controlCases() map[string]faultCase {
	return map[string]faultCase{
		"part of a warp shuffles": {1, 32, "@%leader bra other;\nshfl.sync.bfly.b32 %r0, %thread, 1, 31, -1; // here\nother: bar.sync 0;", "divergent warp"},
		"outside its mask":        {1, 32, "shfl.sync.bfly.b32 %r0, %thread, 1, 31, 0xffff; // here", "member mask"},
		"a short warp's matrix":   {1, 16, "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %thread; // here", "needs all 32"},
		"different barriers":      {1, 64, "@%first bar.sync 1; // here\n@%second bar.sync 2;", "deadlock"},
		"different counts":        {1, 64, "@%first bar.sync 1, 64;\n@%second bar.sync 1, 96; // here", "disagree"},
		"endless loop":            {1, 32, "again: bra again; // here", "endless loop"},
		"trap":                    {1, 64, "@%second trap; // here", "trap"},
		"polling another warp": {1, 64, `@%second st.volatile.shared.u32 [tile], 1;
			again: ld.volatile.shared.u32 %r0, [tile]; setp.ne.u32 %p0, %r0, 1; @%p0 bra again;`, ""},
	}
}

func warpRaceCases() map[string]faultCase {
	const write, readOther = "st.shared.u32 [%slot], %thread;\n", "xor.b32 %r1, %slot, 128; ld.shared.u32 %r0, [%r1];"
	const copyIn = "cp.async.ca.shared.global [%slot], [%mine], 4; cp.async.commit_group;\n"
	const copyMore = "cp.async.ca.shared.global [%slot+512], [%mine], 4; cp.async.commit_group;\n"
	return map[string]faultCase{
		"barriers between":  {2, 64, write + "bar.sync 0;" + readOther + "bar.sync 0;" + write, ""},
		"read after write":  {1, 64, "@%first " + write + "@%second ld.shared.u32 %r0, [tile+20]; // here", `race: this read of shared .* write at line \d+, block \(0,0,0\), thread \(5,0,0\)`},
		"write after read":  {1, 64, write + "bar.sync 0; @%second ld.shared.u32 %r0, [tile];\n@%first st.shared.u32 [%slot], 0; // here", "race: this write of shared .* read"},
		"the second reader": {1, 64, "ld.shared.u32 %r0, [tile];\n@%second st.shared.u32 [tile], 0; // here", "race: this write of shared .* read"},
		"write after write": {1, 64, "st.global.u32 [%data], %warp; // here", "race: this write of global .* write"},
		"one lane's new value": {1, 64, "and.b32 %r1, %thread, 31; mad.wide.u32 %rd0, %r1, 4, %data; setp.eq.u32 %p0, %thread, 38; selp.u32 %r0, 1, 0, %p0;\n" +
			"st.global.u32 [%rd0], %r0; // here", `race: this write .* write at line \d+, block \(0,0,0\), thread \(6,0,0\)`},
		"the same value":     {2, 64, "st.global.u32 [%data], 7; st.shared.u32 [tile], 7;", ""},
		"neighbouring bytes": {1, 128, "cvt.u64.u32 %rd0, %warp; add.u64 %rd0, %rd0, %data; st.global.u8 [%rd0], %warp; ld.global.u8 %r0, [%rd0];", ""},
		"a byte of a vector": {1, 64, "@%first st.shared.u8 [tile+13], 0;\n@%second ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [tile]; // here", "race"},
		"atomics":            {2, 64, "red.shared.add.u32 [tile], 1; red.global.add.u32 [%data], 1;", ""},
		"atomic and plain":   {1, 64, "@%first red.shared.add.u32 [tile], 1;\n@%second ld.shared.u32 %r0, [tile]; // here", "race"},
		"a named barrier":    {1, 128, write + "shr.u32 %r2, %warp, 1; bar.sync %r2, 64;" + readOther, ""},
		"the wrong partner":  {1, 128, "@%first " + write + "and.b32 %r2, %warp, 1; bar.sync %r2, 64;\n@%second ld.shared.u32 %r0, [tile]; // here", "race"},
		"arrive and wait":    {1, 64, "@%first " + write + "@%first bar.arrive 1, 64; @%second bar.sync 1, 64; @%second ld.shared.u32 %r0, [tile];", ""},
		"write after arrive": {1, 64, "@%first bar.arrive 1, 64; @%first " + write + "@%second bar.sync 1, 64;\n@%second ld.shared.u32 %r0, [tile]; // here", "race"},

		"copy, wait, barrier":    {1, 64, copyIn + copyMore + "cp.async.wait_group 1; bar.sync 0;" + readOther + "cp.async.wait_all;", ""},
		"copy without a wait":    {1, 32, copyIn + "bar.sync 0; ld.shared.u32 %r0, [%slot]; // here", "unfinished cp.async"},
		"copy with a short wait": {1, 32, copyMore + copyIn + "cp.async.wait_group 1; ld.shared.u32 %r0, [%slot]; // here", "unfinished cp.async"},
		"copy not committed":     {1, 32, "cp.async.ca.shared.global [%slot], [%mine], 4; cp.async.wait_group 0; ld.shared.u32 %r0, [%slot]; // here", "unfinished cp.async"},
		"wait after the barrier": {1, 64, copyIn + "bar.sync 0; cp.async.wait_group 0;" + readOther + "// here", "race"},
		"copy over a reader":     {1, 64, "@%first ld.shared.u32 %r0, [%slot+128];\n@%second cp.async.ca.shared.global [%slot], [%mine], 4; // here", "race: this write .* read"},
		"exit during a copy":     {1, 32, copyIn + "exit; // here", "without waiting"},
	}
}

func blockRaceCases() map[string]faultCase {
	// Each of 3 blocks writes 256 bytes. The last to arrive reads them all, and resets the counter.
	lastBlock := func(publish, learn string) string {
		return "mad.wide.u32 %rd0, %block, 256, %mine; st.global.u32 [%rd0+256], %thread;\n" + publish + `
			@%leader st.shared.u32 [tile], %r1;
			` + learn + `
			setp.ne.u32 %p0, %r1, 2; @%p0 exit;
			ld.global.cg.u32 %r2, [%mine+256]; ld.global.u32 %r2, [%mine+512]; ld.global.u32 %r2, [%mine+768]; // here
			@%leader st.global.u32 [%data], 0;`
	}
	const count, tell = "@%leader atom.global.add.u32 %r1, [%data], 1;", "bar.sync 0; ld.shared.u32 %r1, [tile];"
	return map[string]faultCase{
		"write after write": {2, 1, "st.global.u32 [%data], %block; // here", `race: this write of global .* block \(0,0,0\)`},
		"an earlier block's read": {2, 64, `ld.global.u32 %r0, [%data]; bar.sync 0; setp.eq.u32 %p0, %block, 1;
			@%p0 st.global.u32 [%mine], 1; // here`, `race: this write of global .* read .* block \(0,0,0\)`},
		"non-coherent read":       {1, 32, "st.global.u32 [%mine], 1;\nld.global.nc.u32 %r0, [%mine]; // here", "non-coherent"},
		"atomics of block scope":  {2, 1, "red.cta.global.add.u32 [%data], 1; // here", "race"},
		"last block, all fence":   {3, 64, lastBlock("membar.gl; bar.sync 0;"+count, tell), ""},
		"last block, one fences":  {3, 64, lastBlock("bar.sync 0; @%leader fence.acq_rel.gpu;"+count, tell), ""},
		"last block, release":     {3, 64, lastBlock("bar.sync 0; @%leader atom.acq_rel.gpu.global.inc.u32 %r1, [%data], 2;", tell), ""},
		"last block, no atomic":   {3, 64, lastBlock("membar.gl; bar.sync 0; mov.u32 %r1, %block;", tell), "race"},
		"last block, no fence":    {3, 64, lastBlock("bar.sync 0;"+count, tell), "race"},
		"last block, block fence": {3, 64, lastBlock("membar.cta; bar.sync 0;"+count, tell), "race"},
		"last block, no barrier":  {3, 64, lastBlock("membar.gl;"+count, tell), "race"},
		"last block, not told":    {3, 64, lastBlock("membar.gl; bar.sync 0;"+count, "mov.u32 %r1, %block;"), "race"},
	}
}

func (l launcher) checkEarlyLaunches(t *testing.T) {
	const wait = "\ngriddepcontrol.wait; griddepcontrol.launch_dependents;"
	const readEarly = "ld.global.u32 %r0, [%mine]; // here" + wait
	others := entry("writer", wait+"st.global.u32 [%mine], 1;") + entry("idle", wait)
	for name, test := range map[string]struct{ steps, body, want string }{
		"waits first":            {"writer early:test", wait + "ld.global.u32 %r0, [%mine]; st.global.u32 [%mine], 2;", ""},
		"one warp waits":         {"writer early:test", "@%first griddepcontrol.wait; bar.sync 0; st.global.u32 [%mine], 2;", ""},
		"reads constants early":  {"writer early:test", "ld.global.u32 %r0, [%mine+256];" + wait, ""},
		"writes early":           {"early:test", "st.global.u32 [%mine], 2; // here" + wait, "write .* before griddepcontrol.wait"},
		"never waits":            {"early:test", "exit; // here", "exits without griddepcontrol.wait"},
		"reads results early":    {"writer early:test", readEarly, "an earlier kernel writes there"},
		"further up the chain":   {"writer early:idle early:test", readEarly, "an earlier kernel writes there"},
		"in a graph":             {"graph writer early:test", readEarly, "an earlier kernel writes there"},
		"not launched early":     {"writer test", readEarly, ""},
		"a launch ends a chain":  {"writer idle early:test", readEarly, ""},
		"other work ends it too": {"writer fill early:test", readEarly, ""},
	} {
		t.Run(name, func(t *testing.T) {
			ptx := header(90) + others + entry("test", test.body)
			wantReport(t, l.run(t, ptx, nil, 1, 64, strings.Fields(test.steps)...), ptx, test.want)
		})
	}
	if output := l.run(t, header(80)+entry("test", ""), []string{"STANDIN_COMPUTE_CAPABILITY=80"}, 1, 1, "early:test"); !strings.HasSuffix(output, "capability 9.0\nresult 1\n") {
		t.Errorf("an early launch on sm_80 gave %q", output)
	}
}

func TestPTXThatIsNotKnownIsRefused(t *testing.T) {
	gpu := open(t, 0)
	for code, want := range map[string]string{
		"wgmma.fence.sync.aligned;":                "unknown instruction 'wgmma.fence.sync.aligned'",
		"add.sat.s32 %r0, %r1, %r2;":               "unknown instruction 'add.sat.s32'",
		"ld.global.mmio.u32 %r0, [%data];":         "unknown instruction 'ld.global.mmio.u32'",
		"st.global.nc.u32 [%data], %r0;":           "unknown instruction 'st.global.nc.u32'",
		"flush %r0, %r0;":                          "unknown instruction 'flush'",
		"griddepcontrol.wait;":                     "griddepcontrol.wait needs .target sm_90",
		"add.s32 %r0, %r1;":                        "add.s32 has the wrong number of operands",
		"add.s32 %r0, %r1, %r16;":                  "add.s32: operand '%r16' is unknown",
		"mov.u32 %r0, %clock;":                     "mov.u32: operand '%clock' is unknown",
		"add.s64 %rd0, %rd1, %r1;":                 "add.s64: operand '%r1' has the wrong width",
		"selp.b32 %r0, 1, 2, %r1;":                 "selp.b32: operand '%r1' has the wrong type",
		"ld.global.u32 %r0, [tile];":               "ld.global.u32: operand 'tile' is in another state space",
		"bra nowhere;":                             "unknown label 'nowhere'",
		"call vprintf;":                            "call: operand 'vprintf' is not a function with a body",
		".branchtargets a;":                        "unknown directive '.branchtargets'",
		"ld.global.v2.u32 {%r0, %r1}, [%data] 16;": "cannot read the operands of ld.global.v2.u32",
	} {
		ptx := header(80) + entry("test", "exit;\n"+code+" // here") // it need not be reached
		_, err := gpu.Context.LoadModule(ptx)
		if want := fmt.Sprintf("line %d: %s", lineOf(t, ptx, "// here"), want); !errors.Is(err, driver.ErrInvalidPTX) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Any text loads, or is refused with a reason. The parser is C++, so a slip would end the process.
func FuzzLoadPTX(f *testing.F) {
	f.Add(standin.AddPTX)
	f.Add(header(80) + ".const .f32 table[2] = {1.5, 0f3f800000};\n.func (.param .b32 r) f(.param .b32 x) { call (r), f, (x); }\n" +
		entry("test", "{ .param .b32 a; call (a), f, (a); }"))
	for _, cases := range []map[string]faultCase{accessCases(), controlCases(), blockRaceCases()} {
		for _, test := range cases {
			f.Add(header(90) + entry("test", test.body))
		}
	}
	standin.Require(f)
	gpu := gputest.Open(f, 0)
	f.Fuzz(func(t *testing.T, ptx string) {
		module, err := gpu.Context.LoadModule(ptx)
		if err == nil {
			gputest.OK(t, module.Close())
		} else if !strings.Contains(err.Error(), "ptxas") && !errors.Is(err, driver.ErrUnsupportedPTXVersion) {
			t.Errorf("refused with no reason: %v", err)
		}
	})
}

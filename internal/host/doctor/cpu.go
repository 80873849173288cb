package doctor

import (
	"log/slog"
	"strings"

	features "golang.org/x/sys/cpu"

	"github.com/baton-serving/baton/internal/device/cpu"
)

// checkCPU opens the device as a worker would, so the kernels named have passed their self-check.
func checkCPU() Check {
	var warnings strings.Builder
	processor, err := cpu.Open(cpu.Options{Log: slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	if err != nil {
		return Check{Name: "cpu", Status: Problem, Detail: err.Error()}
	}
	defer processor.Close()
	check := Check{Name: "cpu", Status: OK, Detail: "kernels: " + processor.Info().Description + "; features: " + cpuFeatures()}
	if warnings.Len() > 0 {
		check.Status, check.Advice = Warning, "Please report this: "+strings.Join(strings.Fields(warnings.String()), " ")
	}
	return check
}

func cpuFeatures() string {
	var names []string
	for _, feature := range []struct {
		name    string
		present bool
	}{
		{"avx2", features.X86.HasAVX2}, {"fma", features.X86.HasFMA}, {"f16c", features.X86.HasF16C},
		{"avx512f", features.X86.HasAVX512F}, {"avx512bf16", features.X86.HasAVX512BF16}, {"amxbf16", features.X86.HasAMXBF16},
		{"avx512vnni", features.X86.HasAVX512VNNI}, {"avxvnni", features.X86.HasAVXVNNI},
		{"neon", features.ARM64.HasASIMD}, {"dotprod", features.ARM64.HasASIMDDP}, {"sve", features.ARM64.HasSVE},
	} {
		if feature.present {
			names = append(names, feature.name)
		}
	}
	if names == nil {
		return "none that Baton looks for"
	}
	return strings.Join(names, " ")
}

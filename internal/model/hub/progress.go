package hub

import (
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// minReportedBytes keeps configuration and most tokenizer files out of the report.
const minReportedBytes = 4 << 20

// showProgress announces a download of which done bytes are here. The caller
// gives update each new size, and calls finish at the end.
func showProgress(out io.Writer, name string, total, done int64) (update func(bytes int64), finish func()) {
	if out == nil || total < minReportedBytes {
		return func(int64) {}, func() {}
	}
	if done > 0 {
		notify(out, "Resuming %s at %d of %d MB", name, done/1e6, total/1e6)
	} else {
		notify(out, "Downloading %s (%d MB)", name, total/1e6)
	}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		bar := progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(out),
			progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(25),
			progressbar.OptionThrottle(100*time.Millisecond),
		)
		// A failure to draw never fails a download.
		return func(bytes int64) { _ = bar.Set64(bytes) }, func() { fmt.Fprintln(out) }
	}
	// A log gets a line for each quarter of the file.
	reported := 4 * done / total
	return func(bytes int64) {
		if quarters := 4 * bytes / total; quarters > reported {
			reported = quarters
			notify(out, "  %s: %d%%", path.Base(name), 25*quarters)
		}
	}, func() {}
}

// notify writes one line, unless out is nil.
func notify(out io.Writer, format string, args ...any) {
	if out != nil {
		fmt.Fprintf(out, format+"\n", args...)
	}
}

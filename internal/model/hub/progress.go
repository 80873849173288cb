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

// meter shows how far one download has come.
type meter interface {
	set(bytes int64)
	close()
}

func newMeter(out io.Writer, name string, total, done int64) meter {
	if out == nil || total < minReportedBytes {
		return &lineMeter{total: total}
	}
	if done > 0 {
		notify(out, "Resuming %s at %d of %d MB", name, done/1e6, total/1e6)
	} else {
		notify(out, "Downloading %s (%d MB)", name, total/1e6)
	}
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return &lineMeter{out: out, name: path.Base(name), total: total, quarters: 4 * done / total}
	}
	return barMeter{out, progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(out),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(25),
		progressbar.OptionThrottle(100*time.Millisecond),
	)}
}

// barMeter redraws one line of a terminal. A failure to draw never fails a download.
type barMeter struct {
	out io.Writer
	bar *progressbar.ProgressBar
}

func (m barMeter) set(bytes int64) { _ = m.bar.Set64(bytes) }

func (m barMeter) close() { fmt.Fprintln(m.out) }

// lineMeter writes a line for each quarter of the file, which suits a log.
type lineMeter struct {
	out             io.Writer
	name            string
	total, quarters int64
}

func (m *lineMeter) set(bytes int64) {
	if quarters := 4 * bytes / m.total; quarters > m.quarters {
		m.quarters = quarters
		notify(m.out, "  %s: %d%%", m.name, 25*quarters)
	}
}

func (m *lineMeter) close() {}

// notify writes one line, unless out is nil.
func notify(out io.Writer, format string, args ...any) {
	if out != nil {
		fmt.Fprintf(out, format+"\n", args...)
	}
}

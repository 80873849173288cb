package chattemplate

import (
	"fmt"
	"regexp"
	"time"
)

var (
	directivePattern = regexp.MustCompile(`(?s)%-?.?`)

	// directiveLayouts translates C's directives, in the C locale, to Go's layouts.
	directiveLayouts = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan",
		"%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon",
		"%H": "15", "%I": "03", "%-I": "3", "%p": "PM", "%M": "04", "%S": "05",
		"%F": "2006-01-02", "%D": "01/02/06", "%x": "01/02/06", "%c": "Mon Jan _2 15:04:05 2006",
		"%T": "15:04:05", "%X": "15:04:05", "%R": "15:04", "%%": "%",
		// transformers formats a time that has no zone.
		"%z": "", "%Z": "",
	}
)

func strftime(now time.Time, format string) (text string, err error) {
	text = directivePattern.ReplaceAllStringFunc(format, func(directive string) string {
		layout, ok := directiveLayouts[directive]
		if !ok {
			err = fmt.Errorf("strftime_now directive %q is not supported", directive)
		}
		return now.Format(layout)
	})
	return text, err
}

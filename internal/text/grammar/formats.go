package grammar

// annotationFormats say how to store or show a value, and not what is valid.
var annotationFormats = []string{"int32", "int64", "float", "double", "password", "binary", "path"}

const (
	yearPattern     = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	everyFourth     = `(?:0[48]|[2468][048]|[13579][26])`
	monthDayPattern = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	datePattern     = `(?:` + yearPattern + `-` + monthDayPattern + `|(?:\d\d` + everyFourth + `|` + everyFourth + `00)-02-29)`
	minutePattern   = `(?:[01]\d|2[0-3]):[0-5]\d`
	timePattern     = minutePattern + `:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]` + minutePattern + `)`

	amount       = `\d{1,6}` // more would overflow a client's duration type
	durationDays = `(?:` + amount + `Y(?:` + amount + `M(?:` + amount + `D)?)?|` + amount + `M(?:` + amount + `D)?|` + amount + `D)`
	durationTime = `T(?:` + amount + `H(?:` + amount + `M(?:` + amount + `S)?)?|` + amount + `M(?:` + amount + `S)?|` + amount + `S)`

	hex          = `[0-9a-fA-F]`
	octetPattern = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	group        = hex + `{1,4}`
	ipv6Pattern  = `(?:` + group + `:){7}` + group + `|::(?:` + group + `(?::` + group + `){0,6})?` +
		`|(?:` + group + `:){1,7}:|(?:` + group + `:){1,6}:` + group + `|(?:` + group + `:){1,5}(?::` + group + `){2}` +
		`|(?:` + group + `:){1,4}(?::` + group + `){3}|(?:` + group + `:){1,3}(?::` + group + `){4}` +
		`|(?:` + group + `:){1,2}(?::` + group + `){5}|` + group + `:(?::` + group + `){6}`

	// Six labels of this length stay within a host name's 253 characters.
	labelPattern = `[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?`
	domainLabel  = `[a-zA-Z0-9]+(?:-[a-zA-Z0-9]+)*`
	emailAtom    = `[a-zA-Z0-9_%+'-]+`
	uriCharacter = `(?:[a-zA-Z0-9._~!$&'()*+,;=:@-]|%` + hex + hex + `)`
	uriSuffix    = `(?:\?(?:` + uriCharacter + `|[/?])*)?(?:#(?:` + uriCharacter + `|[/?])*)?`
)

// formatPatterns match only valid texts, though not every rare one.
var formatPatterns = map[string]string{
	"date":      datePattern,
	"time":      timePattern,
	"date-time": datePattern + `T` + timePattern,
	"duration":  `P(?:` + durationDays + `(?:` + durationTime + `)?|` + durationTime + `|` + amount + `W)`,
	"uuid":      hex + `{8}(?:-` + hex + `{4}){3}-` + hex + `{12}`,
	"uuid4":     hex + `{8}-` + hex + `{4}-4` + hex + `{3}-[89abAB]` + hex + `{3}-` + hex + `{12}`,
	"ipv4":      octetPattern + `(?:\.` + octetPattern + `){3}`,
	"ipv6":      ipv6Pattern,
	"hostname":  labelPattern + `(?:\.` + labelPattern + `){0,5}`,
	"email":     emailAtom + `(?:\.` + emailAtom + `)*@(?:` + domainLabel + `\.)+[a-zA-Z]{2,24}`,
	"uri": `[a-z][a-z0-9+.-]{0,31}:(?://` + domainLabel + `(?:\.` + domainLabel + `)*(?::\d{1,4})?|` + uriCharacter + `+)` +
		`(?:/` + uriCharacter + `*)*` + uriSuffix,
}

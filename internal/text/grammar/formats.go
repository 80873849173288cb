package grammar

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

// A format has two patterns, since validators disagree on its rare texts.
type format struct {
	// written matches, as a whole, only texts that all accept.
	written string
	// loose finds a match in every text that one accepts.
	loose string
}

func uuidFormat(version string) format {
	return format{hex + `{8}-` + hex + `{4}-` + version + hex + `{3}-[89abAB]` + hex + `{3}-` + hex + `{12}`, looseUUID}
}

const looseUUID = `^(?:urn:uuid:)?[0-9a-fA-F{}-]{32,}$`

// formats holds those that are enforced. Any other is an annotation.
var formats = map[string]format{
	"date":      {datePattern, `^\d{4}-?[\dW-]+$`},
	"time":      {timePattern, `^\d\d?:\d\d`},
	"date-time": {datePattern + `T` + timePattern, `^\d{4}-\d\d-\d\d[Tt ]`},
	"duration":  {`P(?:` + durationDays + `(?:` + durationTime + `)?|` + durationTime + `|` + amount + `W)`, `^[+-]?P[\dT+-]`},
	"uuid":      {hex + `{8}(?:-` + hex + `{4}){3}-` + hex + `{12}`, looseUUID},
	"uuid1":     uuidFormat("1"),
	"uuid3":     uuidFormat("3"),
	"uuid4":     uuidFormat("4"),
	"uuid5":     uuidFormat("5"),
	"uuid6":     uuidFormat("6"),
	"uuid7":     uuidFormat("7"),
	"uuid8":     uuidFormat("8"),
	"ipv4":      {octetPattern + `(?:\.` + octetPattern + `){3}`, `^\d+\.\d+\.\d+\.\d+$`},
	"ipv6":      {ipv6Pattern, `^[0-9a-fA-F]*:[0-9a-fA-F]*:`},
	"hostname":  {labelPattern + `(?:\.` + labelPattern + `){0,5}`, `^[^ :/@]+$`},
	"email":     {emailAtom + `(?:\.` + emailAtom + `)*@(?:` + domainLabel + `\.)+[a-zA-Z]{2,24}`, `@`},
	"uri": {`[a-z][a-z0-9+.-]{0,31}:(?://` + domainLabel + `(?:\.` + domainLabel + `)*(?::\d{1,4})?|` + uriCharacter + `+)` +
		`(?:/` + uriCharacter + `*)*` + uriSuffix, `^[a-zA-Z][a-zA-Z0-9+.-]*:`},
}

// stringLanguage returns the contents that the output may have, by sh's patterns and formats.
func (c *compiler) stringLanguage(sh shape) *dfa {
	language := anyText
	for _, part := range sh.parts {
		if part.pattern != "" || part.format != "" {
			language = c.intersect(language, c.ownLanguage(part))
		}
		if part.avoided != nil && part.types == typeString {
			language = c.outside(language, part.avoided)
		}
	}
	return language
}

func (c *compiler) ownLanguage(s *schema) *dfa {
	if s.format == "" {
		return c.pattern(s.path+".pattern", s.pattern)
	}
	formatted := c.pattern(s.path+".format", anchored(formats[s.format].written))
	if s.pattern == "" {
		return formatted
	}
	// Some versions of zod call a time without a zone "time". Their pattern is what they check.
	matching := c.pattern(s.path+".pattern", s.pattern)
	if both := c.intersect(formatted, matching); !both.empty() {
		return both
	}
	return matching
}

// looseLanguage returns all the contents that a validator may accept for sh's patterns and formats.
func (c *compiler) looseLanguage(sh shape) *dfa {
	language := anyText
	for _, part := range sh.parts {
		switch {
		case part.pattern != "":
			language = c.intersect(language, c.pattern(part.path+".pattern", part.pattern))
		case part.format != "":
			language = c.intersect(language, c.pattern(part.path+".format", formats[part.format].loose))
		}
	}
	return language
}

package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind int

const (
	tokenEOF tokenKind = iota
	tokenText
	tokenName
	tokenString
	tokenNumber
	tokenSymbol // an operator, a bracket, or one of {{ }} {% %}
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	tagStart      = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart      = regexp.MustCompile(`^\s*raw\s*(-?)%\}`)
	rawEnd        = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	blockEnd      = regexp.MustCompile(`^([-+]?)%\}`)
	outputEnd     = regexp.MustCompile(`^(-?)\}\}`)
	commentEnd    = regexp.MustCompile(`([-+]?)#\}`)
	namePattern   = regexp.MustCompile(`^[\pL_][\pL\d_]*`)
	numberPattern = regexp.MustCompile(`^\d+(_\d+)*(\.\d+(_\d+)*)?([eE][-+]?\d+)?`)
	indexPattern  = regexp.MustCompile(`^\d+`)
	symbolPattern = regexp.MustCompile(`^(//|\*\*|[=!<>]=|[-+*/%~\[\](){}<>=.:|,])`)
	newlines      = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// lexer cuts a template into tokens and applies all of Jinja's white space rules.
type lexer struct {
	source string
	at     int
	line   *int
	tokens []token
}

// tokenize keeps *line at the line that it is reading.
func tokenize(source string, line *int) []token {
	*line = 1
	l := &lexer{source: strings.TrimSuffix(newlines.Replace(source), "\n"), line: line}
	for {
		tag := tagStart.FindStringIndex(l.rest())
		if tag == nil {
			l.emit(tokenText, l.take(len(l.rest())))
			l.emit(tokenEOF, "")
			return l.tokens
		}
		opening := l.rest()[tag[0]:tag[1]]
		l.readText(tag[0], opening[2:], opening[1] != '{')
		l.take(len(opening))
		switch {
		case opening[1] == '#':
			l.skipComment()
		case opening[1] == '{':
			l.readTag("{{", "}}", outputEnd)
		case rawStart.MatchString(l.rest()):
			l.readRaw()
		default:
			l.readTag("{%", "%}", blockEnd)
		}
	}
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) take(length int) string {
	text := l.rest()[:length]
	l.at += length
	*l.line += strings.Count(text, "\n")
	return text
}

func (l *lexer) skipSpace() {
	l.take(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), isSpace)))
}

func (l *lexer) emit(kind tokenKind, text string) {
	if kind != tokenText || text != "" {
		l.tokens = append(l.tokens, token{kind, text, *l.line})
	}
}

// readText reads the text before a tag whose white space control is sign.
func (l *lexer) readText(length int, sign string, block bool) {
	startsLine := l.at == 0 || l.source[l.at-1] == '\n'
	text := l.take(length)
	if sign == "-" {
		text = strings.TrimRightFunc(text, isSpace)
	} else if sign == "" && block {
		lastLine := strings.LastIndexByte(text, '\n') + 1
		if (lastLine > 0 || startsLine) && strings.TrimFunc(text[lastLine:], isSpace) == "" {
			text = text[:lastLine]
		}
	}
	l.emit(tokenText, text)
}

// trimAfter drops the white space that Jinja removes after a tag.
func (l *lexer) trimAfter(sign string, block bool) {
	if sign == "-" {
		l.skipSpace()
	} else if sign == "" && block && strings.HasPrefix(l.rest(), "\n") {
		l.take(1)
	}
}

func (l *lexer) skipComment() {
	end := commentEnd.FindStringSubmatchIndex(l.rest())
	if end == nil {
		panic(errorf("a comment is not closed"))
	}
	l.trimAfter(l.take(end[1])[end[2]:end[3]], true)
}

func (l *lexer) readRaw() {
	start := rawStart.FindStringSubmatch(l.rest())
	l.take(len(start[0]))
	l.trimAfter(start[1], false)
	rest := l.rest()
	end := rawEnd.FindStringSubmatchIndex(rest)
	if end == nil {
		panic(errorf("raw is not closed"))
	}
	l.readText(end[0], rest[end[2]:end[3]], true)
	l.take(end[1] - end[0])
	l.trimAfter(rest[end[4]:end[5]], true)
}

func (l *lexer) readTag(opening, closing string, end *regexp.Regexp) {
	l.emit(tokenSymbol, opening)
	for braces := 0; ; { // Inside a dict, }} does not end the tag.
		l.skipSpace()
		if match := end.FindStringSubmatch(l.rest()); match != nil && braces <= 0 {
			l.emit(tokenSymbol, closing)
			l.take(len(match[0]))
			l.trimAfter(match[1], closing == "%}")
			return
		}
		if l.rest() == "" {
			panic(errorf("%s is not closed", opening))
		}
		switch l.rest()[0] {
		case '{':
			braces++
		case '}':
			braces--
		}
		l.readToken()
	}
}

func (l *lexer) readToken() {
	rest := l.rest()
	number := numberPattern
	if l.source[l.at-1] == '.' { // a.0.1 is two lookups
		number = indexPattern
	}
	if rest[0] == '"' || rest[0] == '\'' {
		l.readString()
	} else if text := namePattern.FindString(rest); text != "" {
		l.emit(tokenName, l.take(len(text)))
	} else if text := number.FindString(rest); text != "" {
		l.emit(tokenNumber, l.take(len(text)))
	} else if text := symbolPattern.FindString(rest); text != "" {
		l.emit(tokenSymbol, l.take(len(text)))
	} else {
		panic(errorf("unexpected character %.1q", rest))
	}
}

func (l *lexer) readString() {
	quote := l.take(1)[0]
	var text strings.Builder
	for {
		plain := strings.IndexAny(l.rest(), `\`+string(quote))
		if plain < 0 {
			panic(errorf("a string is not closed"))
		}
		text.WriteString(l.take(plain))
		if l.rest()[0] == quote {
			l.take(1)
			l.emit(tokenString, text.String())
			return
		}
		text.WriteString(l.readEscape())
	}
}

var escapePattern = regexp.MustCompile(`^\\([0-7]{1,3}|[\n'"\\abfnrtvxuUN])`)

// readEscape reads a Python escape. An unknown one keeps its backslash.
func (l *lexer) readEscape() string {
	escape := escapePattern.FindString(l.rest())
	if escape == "" {
		return l.take(1)
	}
	switch c := escape[1]; {
	case c == '\n':
		l.take(2)
		return ""
	case c == '\'' || c == '"':
		return l.take(2)[1:]
	case unicode.IsDigit(rune(c)):
		code, _ := strconv.ParseInt(l.take(len(escape))[1:], 8, 32) // The pattern has checked it.
		return string(rune(code))
	}
	r, _, tail, err := strconv.UnquoteChar(l.rest(), 0)
	if err != nil {
		panic(errorf("the escape %s is malformed or not supported", escape))
	}
	l.take(len(l.rest()) - len(tail))
	return string(r)
}

package config

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// HCL's parser recurses, and expands numbers in full, without limits of its own.
const (
	maxNesting   = 32
	maxOperators = 1000
)

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

type file struct {
	text   []byte
	lines  []string
	parsed bool
	// attributes has every attribute at any depth, since any may hold a secret.
	attributes []*attribute
}

// parse returns nil for a file with syntax errors: what HCL recovers from one
// would only lead to false complaints.
func (s *source) parse(path string, text []byte) *hclsyntax.Body {
	tokens, _ := hclsyntax.LexConfig(text, path, hcl.InitialPos)
	blankOddSpaces(text, tokens)
	f := &file{text: text, lines: strings.Split(string(text), "\n")}
	s.files[path] = f
	if at, excess := overLimit(tokens); excess != "" {
		s.addf(at, "%s", excess)
		return nil
	}
	parsed, diags := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if diags.HasErrors() {
		s.addSyntaxErrors(path, tokens, diags)
		return nil
	}
	f.parsed = true
	body := parsed.Body.(*hclsyntax.Body)
	_ = hclsyntax.VisitAll(body, func(node hclsyntax.Node) hcl.Diagnostics {
		if syntax, ok := node.(*hclsyntax.Attribute); ok {
			s.attributes[syntax] = &attribute{Attribute: syntax}
			f.attributes = append(f.attributes, s.attributes[syntax])
		}
		return nil
	})
	return body
}

// blankOddSpaces mends text pasted from a web page: it overwrites no-break and
// zero-width spaces with plain ones, though never inside a string.
func blankOddSpaces(text []byte, tokens hclsyntax.Tokens) {
	for _, token := range tokens {
		r, size := utf8.DecodeRune(token.Bytes)
		if token.Type == hclsyntax.TokenInvalid && size == len(token.Bytes) && (unicode.IsSpace(r) || r == '\u200b') {
			copy(token.Range.SliceBytes(text), strings.Repeat(" ", size))
		}
	}
}

func overLimit(tokens hclsyntax.Tokens) (at hcl.Range, excess string) {
	nesting, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			nesting++
		case hclsyntax.TokenTemplateControl:
			nesting++
			operators++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			nesting = max(0, nesting-1)
		case hclsyntax.TokenNumberLit:
			if hugeExponent.Match(token.Bytes) {
				return token.Range, "a number is out of range; if it is text, put it in double quotes"
			}
		case hclsyntax.TokenIdent, hclsyntax.TokenEqual, hclsyntax.TokenComma, hclsyntax.TokenColon, hclsyntax.TokenNewline,
			hclsyntax.TokenComment, hclsyntax.TokenOQuote, hclsyntax.TokenCQuote, hclsyntax.TokenQuotedLit,
			hclsyntax.TokenOHeredoc, hclsyntax.TokenCHeredoc, hclsyntax.TokenStringLit:
		default:
			operators++
		}
		if nesting > maxNesting {
			return token.Range, fmt.Sprintf("brackets are nested more than %d deep", maxNesting)
		}
		if operators > maxOperators {
			return token.Range, fmt.Sprintf("the file has more than %d operators; is it HCL?", maxOperators)
		}
	}
	return hcl.Range{}, ""
}

// addSyntaxErrors reports one error per line.
func (s *source) addSyntaxErrors(path string, tokens hclsyntax.Tokens, diags hcl.Diagnostics) {
	bareUnit := map[int]bool{}
	for i, token := range tokens[1:] {
		if before := tokens[i]; before.Type == hclsyntax.TokenNumberLit && token.Type == hclsyntax.TokenIdent {
			bareUnit[token.Range.Start.Line] = true
		}
	}
	reported := map[int]bool{}
	for _, diag := range diags {
		at := hcl.Range{Filename: path}
		if diag.Subject != nil {
			at = *diag.Subject
		}
		if reported[at.Start.Line] {
			continue
		}
		reported[at.Start.Line] = true
		switch {
		case diag.Summary == "Invalid multi-line string":
			// Every later quote is now read the wrong way round.
			s.addf(at, `a string has no closing "; add it, or use a <<EOT heredoc for several lines`)
			return
		case bareUnit[at.Start.Line] && diag.Summary != "Invalid character":
			s.addf(at, `a value with a unit needs double quotes, as in "10Gi" or "5m"`)
		default:
			s.addf(at, "%s", describe(diag))
		}
	}
}

func describe(diag *hcl.Diagnostic) string {
	return diag.Summary + ": " + strings.Join(strings.Fields(diag.Detail), " ")
}

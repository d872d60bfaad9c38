// Package textfile reads text as editors and shells save it.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	bomUTF8    = []byte("\xef\xbb\xbf")
	bomUTF16LE = []byte("\xff\xfe")
	bomUTF16BE = []byte("\xfe\xff")
)

// Decode returns raw as UTF-8 with LF line ends and no byte-order mark. It
// reads UTF-8 and UTF-16 of either byte order, marked or not. It refuses other
// encodings, since guessing one would silently change names and passwords.
func Decode(raw []byte) ([]byte, error) {
	text := raw
	if order := utf16Order(raw); order != nil {
		var err error
		if text, err = fromUTF16(raw, order); err != nil {
			return nil, err
		}
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	// Files joined with cat keep their marks, each at the start of a line.
	text = bytes.ReplaceAll(text, append([]byte("\n"), bomUTF8...), []byte("\n"))
	for bytes.HasPrefix(text, bomUTF8) {
		text = text[len(bomUTF8):]
	}

	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 or UTF-16 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}

// utf16Order returns the byte order of UTF-16 text, and nil for anything else.
// Unmarked text is known by its zero bytes: UTF-8 text has none, and in UTF-16
// every ASCII character has one, always on the same side.
func utf16Order(raw []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(raw, bomUTF16LE):
		return binary.LittleEndian
	case bytes.HasPrefix(raw, bomUTF16BE):
		return binary.BigEndian
	}
	var zeros [2]int
	for i, b := range raw {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch enough := len(raw) / 8; {
	case zeros[1] > max(zeros[0], enough):
		return binary.LittleEndian
	case zeros[0] > max(zeros[1], enough):
		return binary.BigEndian
	}
	return nil
}

func fromUTF16(raw []byte, order binary.ByteOrder) ([]byte, error) {
	broken := errors.New("the text is UTF-16 with a character cut in half; save the file again as UTF-8")
	if len(raw)%2 != 0 {
		return nil, broken
	}
	text := make([]byte, 0, len(raw)/2)
	for ; len(raw) > 0; raw = raw[2:] {
		r := rune(order.Uint16(raw))
		if utf16.IsSurrogate(r) {
			if raw = raw[2:]; len(raw) == 0 {
				return nil, broken
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(raw))); r == utf8.RuneError {
				return nil, broken
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text, nil
}

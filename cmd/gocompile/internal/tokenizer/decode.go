package tokenizer

import (
	"encoding/hex"
	"errors"
	"strings"
	"unicode/utf8"
)

// A piece is a token's two strings. Either may hold part of a character.
type piece struct {
	spelling string // as merges see it; empty for a token that is only added
	text     string // as it is decoded
	special  bool
}

// alphabet has the byte that each character of a byte-level vocabulary stands for. Printable bytes stand for
// themselves, and the others take the characters from U+0100 on, in order.
var alphabet = func() map[rune]byte {
	bytes, spare := map[rune]byte{}, rune(0x100)
	for b := range rune(256) {
		if b > ' ' && b < 0x7f || b > 0xa0 && b != 0xad {
			bytes[b] = byte(b)
		} else {
			bytes[spare], spare = byte(b), spare+1
		}
	}
	return bytes
}()

// fromAlphabet returns the bytes that a token stands for, or the token itself if it is not in the alphabet.
func fromAlphabet(token string) (string, bool) {
	bytes := make([]byte, 0, len(token))
	for _, char := range token {
		b, ok := alphabet[char]
		if !ok {
			return token, false
		}
		bytes = append(bytes, b)
	}
	return string(bytes), true
}

// readDecoder applies the stages to every token's text, once and for all.
func (t *Tokenizer) readDecoder(stages []stage) error {
	if len(stages) == 0 {
		return errors.New("the decoder is missing")
	}
	fused := false
	for _, s := range stages {
		var rewrite func(string) string
		switch {
		case s.Type == "Fuse":
			fused = true
			continue
		case s.Type == "Strip" && fused && s.Content == " " && s.Start == 1 && s.Stop == 0:
			t.leadingSpace = true
			continue
		case fused:
			return unsupported("the decoder after Fuse", s.Type)
		case s.Type == "ByteLevel":
			rewrite = func(token string) string { token, _ = fromAlphabet(token); return token }
		case s.Type == "Metaspace" && s.Replacement != "":
			rewrite, t.leadingSpace = strings.NewReplacer(s.Replacement, " ").Replace, s.prependsSpace()
		case s.Type == "Replace" && s.Pattern.String != nil && len(s.Content) <= len(*s.Pattern.String):
			rewrite = strings.NewReplacer(*s.Pattern.String, s.Content).Replace
		case s.Type == "ByteFallback":
			rewrite = fromFallback
		default:
			return unsupported("decoder.type", s.Type)
		}
		for i := range t.pieces {
			t.pieces[i].text = rewrite(t.pieces[i].text)
		}
	}
	return nil
}

func fromFallback(token string) string {
	if len(token) == 6 && strings.HasPrefix(token, "<0x") && token[5] == '>' {
		if b, err := hex.DecodeString(token[3:5]); err == nil {
			return string(b)
		}
	}
	return token
}

// A Decoder turns ids into text as they come. By default it leaves out special tokens, and ids that no token has.
type Decoder struct {
	tokenizer *Tokenizer
	// Spelled makes it write special tokens too.
	Spelled bool

	started bool
	pending string // the start of a character
}

// NewDecoder returns a decoder at the start of a text. To decode what follows a prompt, give it the
// prompt's ids first.
func (t *Tokenizer) NewDecoder() *Decoder { return &Decoder{tokenizer: t} }

// Next returns the characters that id completes. A byte that is part of none becomes U+FFFD.
func (d *Decoder) Next(id int32) string {
	if id < 0 || int(id) >= d.tokenizer.Size() || d.tokenizer.pieces[id].special && !d.Spelled {
		return ""
	}
	text := d.pending + d.tokenizer.pieces[id].text
	if !d.started && text != "" {
		if d.started = true; d.tokenizer.leadingSpace {
			text = strings.TrimPrefix(text, " ")
		}
	}
	var out strings.Builder
	for text != "" && utf8.FullRuneInString(text) {
		char, size := utf8.DecodeRuneInString(text)
		out.WriteRune(char)
		text = text[size:]
	}
	d.pending = text
	return out.String()
}

// Flush returns U+FFFD if the text ends within a character.
func (d *Decoder) Flush() string {
	if d.pending == "" {
		return ""
	}
	d.pending = ""
	return string(utf8.RuneError)
}

// Decode returns the text of ids, as a [Decoder] would.
func (t *Tokenizer) Decode(ids []int32) string {
	var out strings.Builder
	d := t.NewDecoder()
	for _, id := range ids {
		out.WriteString(d.Next(id))
	}
	return out.String() + d.Flush()
}

// IsSpecial reports whether id is that of a special token.
func (t *Tokenizer) IsSpecial(id int32) bool { return int(id) < t.Size() && t.pieces[id].special }

// Spelling returns the text of one token, special or not.
func (t *Tokenizer) Spelling(id int32) string { return t.pieces[id].text }

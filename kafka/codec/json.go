package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	json "github.com/goccy/go-json"
)

// JSON returns the format that follows the rules and struct tags of
// encoding/json, with these differences:
//   - A number in an interface is a json.Number, so that it keeps every digit.
//   - A record that is just null is an error unless the type can be nil.
//   - A leading byte-order mark is ignored.
//   - The characters <, > and & are not escaped.
//
// Kafka's null and an empty record are errors, as is nesting more than 10,000 deep.
func JSON() Format { return jsonFormat{} }

type jsonFormat struct{}

func (jsonFormat) Bind(site Site) (Codec, error) {
	if problems := jsonProblems(site.Type); len(problems) > 0 {
		return nil, unfit(site, "JSON", strings.Join(problems, "; "))
	}
	c := &jsonCodec{typ: site.Type}
	switch site.Type.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface:
		c.nilable = true
	}
	c.encoder = json.NewEncoder(&c.out)
	c.encoder.SetEscapeHTML(false)
	return c, nil
}

type jsonCodec struct {
	typ     reflect.Type
	nilable bool
	encoder *json.Encoder
	out     appender
}

// appender lets the encoder write straight into the caller's buffer.
type appender []byte

// Write drops the newline with which the encoder ends its one write per value.
func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p[:len(p)-1]...)
	return len(p), nil
}

func (c *jsonCodec) Append(dst []byte, from any) ([]byte, error) {
	c.out = dst
	err := c.encoder.Encode(from)
	out := c.out
	c.out = nil
	if err != nil {
		return dst, &shortError{"cannot write JSON: " + shorten(err), err}
	}
	return out, nil
}

// decodeOption makes strings point into the input and numbers in interfaces keep
// their digits. The library offers the second only on its slower stream decoder,
// so the settings of such a decoder are captured once and applied to Unmarshal.
var decodeOption = func() json.DecodeOptionFunc {
	var settings json.DecodeOption
	d := json.NewDecoder(strings.NewReader("0"))
	d.UseNumber()
	if err := d.DecodeWithOption(new(int), json.DecodeNoCopyString(), func(o *json.DecodeOption) { settings = *o }); err != nil {
		panic(err)
	}
	return func(o *json.DecodeOption) { o.Flags = settings.Flags }
}()

const byteOrderMark = "\xef\xbb\xbf"

func (c *jsonCodec) Decode(data []byte, into any) error {
	if data == nil {
		return ErrNull
	}
	text := bytes.TrimPrefix(data, []byte(byteOrderMark))
	if len(text) == 0 {
		return errors.New("invalid JSON: it is empty")
	}
	if err := json.UnmarshalWithOption(text, into, decodeOption); err != nil {
		return explain(err, len(data)-len(text))
	}
	// The text is valid, so its first letter tells whether it is null.
	if !c.nilable && text[0] != '{' && bytes.TrimSpace(text)[0] == 'n' {
		return fmt.Errorf("got JSON null, which %s cannot hold; use a pointer to accept it", typeName(c.typ))
	}
	return nil
}

// explain rewords a decoding error for someone who sees only a dead letter.
// skipped is how many bytes came before the text that was decoded.
func explain(err error, skipped int) error {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return &shortError{fmt.Sprintf("invalid JSON at byte %d: %s", e.Offset+int64(skipped), shorten(e)), err}
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Type != nil {
		text := fmt.Sprintf("got JSON %s, want %s", clip(e.Value, 40), typeName(e.Type))
		if e.Field != "" {
			text = fmt.Sprintf("field %q: %s", clip(e.Field, 80), text)
		}
		return &shortError{text, err}
	}
	return &shortError{"cannot use a JSON value: " + shorten(err), err}
}

// shortError stands in for an error whose text may quote a whole record.
type shortError struct {
	text  string
	cause error
}

func (e *shortError) Error() string { return e.text }
func (e *shortError) Unwrap() error { return e.cause }

func shorten(err error) string { return clip(strings.TrimPrefix(err.Error(), "json: "), 160) }

func typeName(t reflect.Type) string { return clip(t.String(), 60) }

func clip(s string, limit int) string {
	if len(s) > limit {
		s = s[:limit] + "..."
	}
	return strings.ToValidUTF8(s, "?")
}

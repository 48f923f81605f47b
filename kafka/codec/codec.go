// Package codec holds the formats in which keys and values are read from and
// written to Kafka topics, and the interface for adding another. It imports
// nothing else of Millrace.
//
// Kafka's null, an empty record and the JSON text null are three different
// things, and no format here turns one into another.
package codec

import (
	"errors"
	"fmt"
	"reflect"
)

// Format is a way of writing values as bytes, not yet tied to a Go type.
type Format interface {
	// Bind returns a codec for the site, or an error if its type does not suit the
	// format. It is called at start and again for each task.
	Bind(Site) (Codec, error)
}

// Site is a place where a format is used: the keys or the values of one topic.
type Site struct {
	Topic string
	Key   bool         // true for the keys, false for the values
	Type  reflect.Type // the Go type that the program uses there
}

// Codec converts between bytes and the type of one [Site]. Only one goroutine
// uses it at a time, so it may keep scratch space.
type Codec interface {
	// Decode reads data into the zero value that into, a *Site.Type, points to.
	// Nil data is Kafka's null. Decode must not modify data. Nobody else will
	// either, so strings may point into it, but anything mutable must be a copy.
	Decode(data []byte, into any) error

	// Append appends the value that from, a *Site.Type, points to. dst is empty
	// and not nil. A nil result is Kafka's null.
	Append(dst []byte, from any) ([]byte, error)
}

// ErrNull is the error for a null key or value, such as a tombstone, that the
// site's type cannot represent.
var ErrNull = errors.New("got Kafka's null, which only a raw []byte can hold")

// Default returns the format of a site for which none is named: [Raw] if its
// type is a kind of string or []byte, json.RawMessage included, and otherwise [JSON].
func Default() Format { return defaultFormat{} }

type defaultFormat struct{}

func (defaultFormat) Bind(site Site) (Codec, error) {
	if c := rawCodec(site.Type); c != nil {
		return c, nil
	}
	return JSON().Bind(site)
}

// unfit is the error for a site whose type does not suit a format.
func unfit(site Site, format, reason string) error {
	part := "values"
	if site.Key {
		part = "keys"
	}
	return fmt.Errorf("the %s of topic %q have type %v, which cannot be %s: %s", part, site.Topic, site.Type, format, reason)
}

package topology

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/millrace-stream/millrace/kafka/codec"
)

// Cause says in a word why a record was rejected. It labels a metric, so an
// operator should use only a few.
type Cause string

// The causes that the built-in operators give.
const (
	Undecodable Cause = "undecodable" // its format could not read it
	Refused     Cause = "refused"     // a function of the program returned an error
	Late        Cause = "late"        // the watermark had passed it
	Future      Cause = "future"      // it is dated far ahead of the wall clock
	NoTime      Cause = "no-time"     // it reached an operator that needs an event time without one
	NoKey       Cause = "no-key"      // it was to be grouped by a null key
	Unwritable  Cause = "unwritable"  // it could not be encoded, or Kafka would refuse it
)

// Rejected is a record that an operator could not take. Its key, headers, time
// and origin are in its Meta.
type Rejected struct {
	Cause Cause  `json:"cause"`
	Error string `json:"error"`
	// Value is the record as it was read, if that was in the same stage, and
	// otherwise the value at the operator, in the default format.
	Value []byte `json:"value"`
}

// Rejected returns the records that the operator rejects. If the program reads
// this stream, they no longer go to the dead-letter topic.
func (o Operator) Rejected() Stream[Rejected] {
	if o.node.Rejected == nil {
		_, s := Write[Rejected](o)
		o.node.Rejected = s.out
	}
	return Stream[Rejected]{o.node.Rejected}
}

// Reject sends a record to the operator's Rejected stream or else to the job's
// dead-letter topic, in the same transaction as the results around it. Like an
// Emit, it returns an error that stops the instance.
func Reject[T any](t Task, m *Meta, value T, cause Cause, err error) error {
	encode := func() []byte {
		value := value
		c, err := codec.Default().Bind(codec.Site{Type: reflect.TypeFor[T]()})
		if err == nil {
			var data []byte
			if data, err = c.Append([]byte{}, &value); err == nil {
				return data
			}
		}
		return fmt.Appendf(nil, "%+v", value) // a value such as NaN has no JSON
	}
	if t.rejected == nil {
		t.rt.Reject(t.node, &m.r, string(cause), err, encode)
		return nil
	}
	data, ok := t.rt.Original(t.node, &m.r)
	if !ok {
		data = encode()
	}
	own := *m
	own.r.Key = bytes.Clone(m.r.Key) // a sink's is its scratch memory
	return t.rejected(&own, Rejected{cause, err.Error(), bytes.Clone(data)})
}

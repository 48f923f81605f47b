package app

import (
	"iter"
	"reflect"

	"github.com/millrace-stream/millrace/kafka/codec"
)

// Sample is made-up input for a program that runs with --embedded. [Main] writes
// it, in the default format, to a topic that is still empty, and never to a real
// cluster.
type Sample struct {
	topics []string
	// feed calls write until that returns false. It is nil for topics that are only created.
	feed func(write func(key, value []byte) bool) error
	// first says that it is written whole before the job starts.
	first bool
}

// SampleInput is values for a source topic. The sequence sets its own pace, and
// may be endless unless the source is bounded.
func SampleInput[T any](topic string, values iter.Seq[T]) Sample {
	return Sample{topics: []string{topic}, feed: func(write func(key, value []byte) bool) error {
		for v := range values {
			value, err := encodeSample(topic, false, v)
			if err != nil || !write(nil, value) {
				return err
			}
		}
		return nil
	}}
}

// SampleTable is the rows that a topic holds when the job starts.
func SampleTable[K comparable, V any](topic string, rows map[K]V) Sample {
	return Sample{topics: []string{topic}, first: true, feed: func(write func(key, value []byte) bool) error {
		for k, v := range rows {
			key, err := encodeSample(topic, true, k)
			if err != nil {
				return err
			}
			value, err := encodeSample(topic, false, v)
			if err != nil || !write(key, value) {
				return err
			}
		}
		return nil
	}}
}

// SampleTopics creates topics that the job does not name, for its records to choose.
func SampleTopics(topics ...string) Sample { return Sample{topics: topics} }

func encodeSample[T any](topic string, key bool, v T) ([]byte, error) {
	c, err := codec.Default().Bind(codec.Site{Topic: topic, Key: key, Type: reflect.TypeFor[T]()})
	if err != nil {
		return nil, err
	}
	return c.Append([]byte{}, &v)
}

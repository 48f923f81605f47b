// Package manifest records what a job has stored, and decides whether a new
// version of the job can take it over. It does no I/O.
package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/schemas"
)

const format = 1

// Manifest is stored as JSON in the control topic.
type Manifest struct {
	Format int `json:"format"`
	// Revision counts all changes; Shape only those that the versions before
	// cannot run beside.
	Revision int `json:"revision"`
	Shape    int `json:"shape"`

	Stages  []Stage      `json:"stages"`
	Schemas schemas.List `json:"schemas,omitempty"`
	// Topics has the id of each topic whose offsets the job depends on.
	Topics map[string]string `json:"topics"`
	// Starts and Ends have offsets by partition, taken once when the job first
	// read a topic: where to start, and where a table is loaded or a bounded
	// source ends. A partition without one starts at its beginning, and ends at 0.
	Starts map[string][]int64 `json:"starts,omitempty"`
	Ends   map[string][]int64 `json:"ends,omitempty"`
}

// Stage describes one stage.
type Stage struct {
	Name    string   `json:"name"`
	Tasks   int32    `json:"tasks"`
	Sources []string `json:"sources,omitempty"`
	Bounded []string `json:"bounded,omitempty"` // those of its sources that are
	// EndsWith has all the sources before the stage, if they are all bounded.
	EndsWith []string          `json:"endsWith,omitempty"`
	Key      bincodec.Schema   `json:"key,omitempty"`
	Channels map[string]Stored `json:"channels,omitempty"`
	States   map[string]Stored `json:"states,omitempty"`
}

// Stored describes the values of a channel or of a piece of state.
type Stored struct {
	// Schemas has each one that was ever written, the current one last.
	Schemas []schemas.ID `json:"schemas"`
	Meaning string       `json:"meaning,omitempty"`
}

// Reads reports whether a manifest, which may be nil, has a source.
func (m *Manifest) Reads(source string) (known, bounded bool) {
	if m != nil {
		for _, s := range m.Stages {
			known, bounded = known || slices.Contains(s.Sources, source), bounded || slices.Contains(s.Bounded, source)
		}
	}
	return known, bounded
}

// Parse reads a stored manifest.
func Parse(data []byte) (*Manifest, error) {
	m := new(Manifest)
	if err := json.Unmarshal(data, m); err != nil {
		return nil, fmt.Errorf("the manifest is damaged: %w", err)
	}
	if m.Format != format {
		return nil, fmt.Errorf("the manifest has format %d, and this version of Millrace reads %d: upgrade the library", m.Format, format)
	}
	return m, nil
}

// Bytes returns the stored form.
func (m *Manifest) Bytes() []byte {
	data, _ := json.Marshal(m) // it holds only strings and numbers
	return data
}

//go:build !race

// The race detector makes sync.Pool drop items, so the JSON library allocates.

package codec_test

import (
	"testing"

	"github.com/millrace-stream/millrace/kafka/codec"
)

func TestFlatRecordsDoNotAllocate(t *testing.T) {
	c, data, v, buf := must(bind[order](codec.JSON())), []byte(orderJSON), new(order), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(100, func() {
		if err := c.Decode(data, v); err != nil {
			t.Fatal(err)
		}
		must(c.Append(buf, v))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

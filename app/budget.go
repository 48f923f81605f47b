package app

import (
	"time"

	"github.com/millrace-stream/millrace/app/internal/task"
)

// budget is the memory setting, shared out. About two fifths are not given to
// anything: tables keep some spare room, and so must the garbage collector.
type budget struct {
	disk  int64       // Pebble's block cache and memtables
	slot  task.Limits // of each slot
	fetch int32       // compressed bytes in one fetch
}

func shareOut(memory int64, slots int) budget {
	each := memory / int64(slots)
	return budget{
		disk: memory / 5,
		slot: task.Limits{
			StateBytes: int(each / 6), AnnounceEvery: 100 * time.Millisecond,
			// A slot has two epochs. Larger ones gain nothing, and fall out of the processor's cache.
			EpochBytes: int(min(max(each/32, 256<<10), 16<<20)),
		},
		// A slot has a fetch in hand and one on the way, each several times larger once decoded.
		fetch: int32(min(max(each/256, 128<<10), 2<<20)),
	}
}

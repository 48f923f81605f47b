// Package statestore holds one task's keyed state and timers. It knows nothing
// of Kafka: the runtime carries its changes to the changelog, and restores its
// [Disk] from there.
//
// Operators use [Map], [Timed] and [Sorted], which package topology opens for
// them. The rest is for the runtime.
//
// # Tiers
//
// Records are processed on typed values in memory. A changed entry passes
// through three states, and stays in memory through all of them:
//
//   - dirty, until [Store.Seal] logs it, once however often it changed;
//   - unflushed, until [Store.BeginFlush] encodes it for the disk, some seconds
//     later or under memory pressure;
//   - flushing, until the runtime has committed that epoch, written the batch
//     and called [Store.EndFlush].
//
// So memory is the write-behind buffer too. A key that is not in memory is up
// to date on disk, the disk holds only committed state, and state that dies
// between two flushes never reaches it. A separate map of committed bytes would
// cost a second hash insert per key and epoch, and a third place to look.
//
// # Format
//
// The changelog and the disk hold the same keys and values:
//
//	key   = name 0x00 [time] canonicalKey [element]   time: 8 bytes, big-endian, sign flipped
//	value = schemaID value | 0x00 chunks    both numbers are varints
//	chunk = 0x00 'k' key index              index: 4 bytes, big-endian
//
// Only a Timed has the time, and only a Sorted the element.
//
// A value above 512 KiB is stored in chunks. Other keys that start with 0x00
// belong to the runtime.
package statestore

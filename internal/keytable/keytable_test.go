package keytable

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTableAgreesWithMap(t *testing.T) {
	type held struct {
		index Index
		value int
	}
	shrunk := 0
	for seed := range uint64(20) {
		r, keys := rand.New(rand.NewPCG(seed, 0)), []int{5, 100, 3000}[seed%3]
		var table Table[int]
		model := map[string]held{}
		for step := range 30_000 {
			n := r.IntN(keys)
			key := strings.Repeat(fmt.Sprint(n, "."), n%12) // empty, inline or long
			want, wanted := model[key]
			if i, found := table.Find([]byte(key)); found != wanted || found && i != want.index {
				t.Fatalf("seed %d: Find(%q) = %d, %t, want %d, %t", seed, key, i, found, want.index, wanted)
			}
			if deleting := []int{20, 97}[step/7500%2]; r.IntN(100) >= deleting {
				i, added := table.Put([]byte(key))
				if added == wanted || wanted && i != want.index || *table.Value(i) != want.value {
					t.Fatalf("seed %d: Put(%q) = %d, %t with value %d, want %+v", seed, key, i, added, *table.Value(i), want)
				}
				*table.Value(i), model[key] = step, held{i, step}
			} else if wanted {
				table.Delete(want.index)
				delete(model, key)
			}
			if step%500 != 0 {
				continue
			}
			if moved := table.Shrink(); moved != nil {
				shrunk++
				for key, h := range model {
					model[key] = held{moved[h.index], h.value}
				}
			}
			if r.IntN(40) == 0 {
				table.Clear()
				clear(model)
			}
			seen := 0
			for i := range table.All() {
				if seen++; model[string(table.Key(i))] != (held{i, *table.Value(i)}) || i >= table.Span() {
					t.Fatalf("seed %d: entry %d is %q = %d", seed, i, table.Key(i), *table.Value(i))
				}
			}
			if seen != len(model) || table.Len() != seen || (table.Bytes() == 0) != (seen == 0) {
				t.Fatalf("seed %d: %d entries, Len %d, %d bytes; want %d entries", seed, seen, table.Len(), table.Bytes(), len(model))
			}
		}
	}
	if shrunk == 0 {
		t.Error("no table shrank")
	}
}

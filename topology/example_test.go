package topology_test

import (
	"fmt"
	"testing"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// Changed passes on a record only if its value differs from its key's last.
func Changed[K, T comparable](in op.Keyed[K, T], name string) op.Stream[T] {
	records := topology.Shuffle(in.Records(), in.Keys().Exchange, name)
	o := topology.NewOperator(records.Topology(), "Changed", name)
	state := topology.KeepMap[T](o, "last", "")
	port, out := topology.Write[T](o)
	topology.Read(o, records, func(t topology.Task) topology.Emit[T] {
		last, emit := state.Open(t), port.Open(t)
		return func(m *topology.Meta, v T) error {
			if was, found, err := last.Get(m.StateKey()); err != nil || found && was == v {
				return err
			}
			if err := last.Set(m.StateKey(), v); err != nil {
				return err
			}
			return emit(m, v)
		}
	})
	return out
}

func TestAProgramsOwnOperatorKeepsItsState(t *testing.T) {
	top := topology.New()
	op.To(Changed(op.KeyByRecordKey[string](op.From[int](top, "levels")), "changed"), "changes")

	d := apptest.New(t, top)
	apptest.Put(d, "levels", "tank", 1)
	d.Restart()
	apptest.Put(d, "levels", "tank", 1)
	apptest.Put(d, "levels", "tank", 2)
	apptest.Want(d, "changes", 1, 2)
}

func scoring() *topology.Topology {
	t := topology.New()
	score := func(text string) int { return len(text) }
	spread := op.Rebalance(op.From[string](t, "texts"), "spread", op.Parallelism(48))
	scored := op.Map(spread, score).StartNewChain().SlotSharingGroup("cpu")
	op.To(scored, "scores")
	return t
}

func ExamplePlan_String() {
	plan, _ := scoring().Compile()
	fmt.Print(plan)
	// Output:
	// stage from:texts
	//   From texts
	//     Rebalance
	//       send spread, round-robin, to stage spread
	// stage spread, parallelism 48, slot sharing group cpu
	//   receive spread
	//     Map [new chain]
	//       To scores
}

func ExamplePlan_Mermaid() {
	plan, _ := scoring().Compile()
	fmt.Print(plan.Mermaid())
	// Output:
	// flowchart LR
	//   subgraph s0["stage from:texts"]
	//     s0n0["From texts"]
	//     s0n1["Rebalance"]
	//   end
	//   subgraph s1["stage spread, parallelism 48, slot sharing group cpu"]
	//     s1n1["Map [new chain]"]
	//     s1n2["To scores"]
	//   end
	//   s0n0 --> s0n1
	//   s0n1 -. "spread, round-robin" .-> s1n1
	//   s1n1 --> s1n2
}

package topology_test

import (
	"fmt"
	"strings"
	"testing"

	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func same(s string) string { return s }

func TestGraphsThatCannotRunAreRefused(t *testing.T) {
	for want, build := range map[string]func(*topology.Topology){
		"it is empty": func(*topology.Topology) {},
		"not keyed": func(t *topology.Topology) {
			o := topology.NewOperator(t, "Own", "own")
			topology.KeepMap[int](o, "n", "")
			topology.Read(o, op.From[string](t, "in"), nil)
		},
		"its own output": func(t *topology.Topology) {
			in := op.Union(op.From[string](t, "in"))
			topology.Read(in.Operator(), op.Rebalance(in, "loop"), nil)
		},
		"another topology": func(t *topology.Topology) { op.Union(op.From[string](t, "a"), op.From[string](topology.New(), "b")) },
		"must agree": func(t *topology.Topology) {
			op.From[string](t, "in")
			op.From[string](t, "in", op.StartAtLatest())
		},
		"has been shuffled": func(t *topology.Topology) {
			Changed(op.KeyBy(op.Rebalance(op.From[string](t, "in"), "x"), same, op.AlreadyPartitioned()), "c")
		},
		"a stage has one": func(t *topology.Topology) {
			op.Map(op.From[string](t, "in").SlotSharingGroup("a"), same).SlotSharingGroup("b")
		},
		"two stages are named x": func(t *topology.Topology) {
			op.Rebalance(op.Rebalance(op.From[string](t, "in"), "x"), "x")
		},
	} {
		top := topology.New()
		build(top)
		if _, err := top.Compile(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestStagesFollowTheExchanges(t *testing.T) {
	top := topology.New()
	a, b := op.From[string](top, "a").SlotSharingGroup("io"), op.From[string](top, "b")
	op.To(op.From[string](top, "a"), "copy")
	both := op.KeyBy(op.Union(a, b), same, op.ExchangeName("words"))
	Changed(both, "one")
	Changed(both, "two")
	op.Rebalance(a, "inherits")
	Changed(op.KeyBy(op.From[string](top, "c"), same, op.AlreadyPartitioned()), "local")
	plan, err := top.Compile()
	if err != nil {
		t.Fatal(err)
	}
	var stages []string
	for line := range strings.Lines(plan.String()) {
		if name, ok := strings.CutPrefix(line, "stage "); ok {
			stages = append(stages, name)
		}
	}
	const want = "from:a, slot sharing group io\nfrom:b\nwords, stateful\ninherits, slot sharing group io\nlocal, stateful\n"
	if got := strings.Join(stages, ""); got != want {
		t.Errorf("the stages are\n%swant\n%s", got, want)
	}
}

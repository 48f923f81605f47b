package topology

import (
	"fmt"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/internal/schemas"
)

// maxKey bounds a canonical key, which becomes the key of changelog records.
const maxKey = 64 << 10

// Shuffle sends a stream through an exchange, by state key or else in turn, and
// returns it as it arrives in the next stage. The name identifies it in the
// exchange's topic, so it must stay the same from one version of the job to the next.
//
// Records keep their key, headers, time and origin, and their order per source
// partition and receiving task. Two streams through one exchange do not keep
// their order between them, but both arrive before a watermark that followed them.
func Shuffle[T any](in Stream[T], x Exchange, name string) Stream[T] {
	switch {
	case x.x.InPlace:
		return stay(in, x)
	case x.x.Key != "":
		return cross(in, x, name, graph.ByKey, graph.KeyOwner, nil)
	}
	return cross(in, x, name, "round-robin", graph.NextInTurn, nil)
}

// Broadcast is [Shuffle] with a copy of each record for every task.
func Broadcast[T any](in Stream[T], x Exchange, name string) Stream[T] {
	return cross(in, x, name, graph.ToAll, graph.EveryTask, nil)
}

// Partition is [Shuffle] to the task that pick chooses, from 0 up to tasks. A
// record with another choice is rejected. The plan shows the word how.
func Partition[T any](in Stream[T], x Exchange, name, how string, pick func(m *Meta, value T, tasks int) int) Stream[T] {
	return cross(in, x, name, how, 0, pick)
}

func checkKey(m *Meta) error {
	if n := len(m.r.StateKey); n > maxKey {
		return fmt.Errorf("its key has %d bytes, and the limit is %d", n, maxKey)
	}
	return nil
}

// stay stands in for the shuffle of records that are partitioned already.
func stay[T any](in Stream[T], x Exchange) Stream[T] {
	o := NewOperator(in.Topology(), "AlreadyPartitioned", "")
	o.node.Stays = x.x
	port, out := Write[T](o)
	Read(o, in, func(t Task) Emit[T] {
		emit := port.Open(t)
		return func(m *Meta, v T) error {
			if err := checkKey(m); err != nil {
				return Reject(t, m, v, Unwritable, err)
			}
			return emit(m, v)
		}
	})
	return out
}

// cross adds a channel. Records go to the receiver, unless pick chooses.
func cross[T any](in Stream[T], x Exchange, name, routing string, receiver int32, pick func(*Meta, T, int) int) Stream[T] {
	from, to := NewOperator(in.Topology(), "Shuffle", ""), NewOperator(in.Topology(), "Shuffle", "")
	channel := &graph.Channel{Name: name, Exchange: x.x, Routing: routing, Sender: from.node, Receiver: to.node}
	from.node.Sends, to.node.Receives = channel, channel
	codec, err := bincodec.For[T]()
	if err != nil {
		from.Fail(fmt.Errorf("its records cannot travel through Kafka: %w", err))
	} else {
		channel.Schema = codec.Schema()
	}

	Read(from, in, func(t Task) Emit[T] {
		send, tasks := t.rt.Shuffle(channel)
		scratch, data := new(T), []byte{}
		return func(m *Meta, v T) (err error) {
			receiver := receiver
			if pick != nil {
				picked := pick(m, v, int(tasks))
				if receiver = int32(picked); picked < 0 || picked >= int(tasks) {
					return Reject(t, m, v, Refused, fmt.Errorf("the partitioner chose task %d of %d", picked, tasks))
				}
			}
			*scratch = v
			if err = checkKey(m); err == nil {
				if data, err = codec.Append(data[:0], scratch); err == nil {
					err = send(receiver, &m.r, data)
				}
			}
			if err != nil {
				return Reject(t, m, v, Unwritable, err)
			}
			return nil
		}
	})

	port, out := Write[T](to)
	channel.Open = func(rt graph.Runtime) func(*record.Meta, uint64, []byte) error {
		t := to.task(rt)
		emit, reader := port.Open(t), schemas.NewReader(rt.Schemas(), codec, bincodec.AliasStrings)
		m, v := new(Meta), new(T)
		return func(r *record.Meta, schema uint64, data []byte) error {
			m.r, t.cursor.Node = *r, to.node
			if err := reader.Decode(schema, data, v); err != nil {
				return fmt.Errorf("cannot read a shuffled record: %w", err)
			}
			return emit(m, *v)
		}
	}
	return out
}

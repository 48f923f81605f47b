package slot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
)

// input is a partition that a running task reads.
type input struct {
	*task.Input
	committed int64     // the offset as of the last commit
	activeAt  time.Time // when it was opened or last gave a record
	stride    int
	idle      bool
	paused    bool
	parked    []fetched // taken from the queue when it was paused
}

// fetched is records of one partition that wait for their turn.
type fetched struct {
	input   *input
	records []*kgo.Record
}

func (s *Slot) newConsumer() (*kgo.Client, error) {
	// Naming the topics loads their metadata now. A partition that is added without it waits a second.
	none := map[string]map[int32]kgo.Offset{}
	for _, topic := range s.Job.InputTopics() {
		none[topic] = nil
	}
	return s.Clients.New(s.id,
		[]kgo.Opt{
			kgo.FetchMaxBytes(s.FetchBytes),
			kgo.FetchMaxPartitionBytes(min(s.FetchBytes, 1<<20)),
			kgo.FetchMaxWait(250 * time.Millisecond), // a new task's first fetch waits for the one in flight
		},
		kgo.ConsumePartitions(none),
		kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()), // trimmed input is an error, never a jump
		kgo.KeepControlRecords(),
	)
}

// consume starts fetching a task's inputs.
func (s *Slot) consume(t *task.Task) {
	offsets := map[string]map[int32]kgo.Offset{}
	for _, in := range t.Inputs {
		s.inputs[in.Partition] = &input{Input: in, committed: in.Offset, activeAt: time.Now(), stride: minStride}
		if in.Ended() {
			continue
		}
		if offsets[in.Partition.Topic] == nil {
			offsets[in.Partition.Topic] = map[int32]kgo.Offset{}
		}
		offsets[in.Partition.Topic][in.Partition.Index] = kgo.NewOffset().At(in.Offset).WithEpoch(in.LeaderEpoch)
	}
	s.consumer.AddConsumePartitions(offsets)
	for _, in := range t.Inputs {
		s.align(s.inputs[in.Partition])
	}
}

// unconsume stops fetching the inputs of tasks, and drops what was fetched.
func (s *Slot) unconsume(tasks []*task.Task) {
	partitions := map[string][]int32{}
	for _, t := range tasks {
		for _, in := range t.Inputs {
			delete(s.inputs, in.Partition)
			partitions[in.Partition.Topic] = append(partitions[in.Partition.Topic], in.Partition.Index)
		}
	}
	s.consumer.RemoveConsumePartitions(partitions)
	s.consumer.ResumeFetchPartitions(partitions) // a pause would outlive the task
	s.queue = slices.DeleteFunc(s.queue, func(f fetched) bool { return s.inputs[f.input.Partition] == nil })
}

// poll waits for input, mail or the deadline.
func (s *Slot) poll(deadline time.Time) (failure error) {
	s.busySince.Store(0)
	ctx, cancel := s.mail.untilMail(s.abandon, deadline)
	defer cancel()
	// With a context that has ended the client would return nothing, whatever it holds.
	fetches := s.consumer.PollFetches(nil) //nolint:staticcheck // a nil context is how to poll without waiting
	if len(fetches) == 0 {
		fetches = s.consumer.PollFetches(ctx)
	}
	if err := s.checkIDs(fetches); err != nil {
		return err
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		in := s.inputs[topics.Partition{Topic: p.Topic, Index: p.Partition}]
		if n := len(p.Records); n > 0 && in != nil {
			s.behind = s.behind && len(s.queue) > 0 || p.Records[n-1].Offset+1 < p.LastStableOffset
			if in.paused {
				in.parked = append(in.parked, fetched{in, p.Records})
			} else {
				s.queue = append(s.queue, fetched{in, p.Records})
			}
		}
		if p.Err != nil && failure == nil && !errors.Is(p.Err, context.Canceled) && !errors.Is(p.Err, context.DeadlineExceeded) {
			failure = s.fetchFailed(ctx, in, p)
		}
	})
	return failure
}

// checkIDs refuses a topic that has replaced one of the job's. The client does so
// only if it has read the old one, and the monitor takes seconds to notice.
func (s *Slot) checkIDs(fetches kgo.Fetches) error {
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			if t.TopicID != [16]byte{} && t.TopicID != s.Job.Topics[t.Topic].ID {
				return layout.Gone(t.Topic)
			}
		}
	}
	return nil
}

func (s *Slot) fetchFailed(ctx context.Context, in *input, p kgo.FetchTopicPartition) error {
	partition := topics.Partition{Topic: p.Topic, Index: p.Partition}
	err := fmt.Errorf("read %v: %w", partition, topics.Explain(p.Err))
	_, truncated := errors.AsType[*kgo.ErrDataLoss](p.Err)
	_, oversized := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err)
	switch {
	case truncated:
		return s.outOfRange(in, err)
	case errors.Is(p.Err, kerr.OffsetOutOfRange):
		// The task's next owner trims what it has read. If there is none, the error comes again.
		limited, cancel := context.WithTimeout(s.abandon, time.Second)
		defer cancel()
		if in == nil || !s.member.Confirm(limited, s.term) {
			return nil
		}
		return s.outOfRange(in, err)
	case outage.Is(p.Err) && !oversized:
		s.report(err) // if the topic is gone, the monitor will say so
		outage.Sleep(ctx, 20*time.Millisecond)
		return nil
	}
	return err
}

// outOfRange explains input that the brokers no longer have.
func (s *Slot) outOfRange(in *input, cause error) error {
	if in != nil {
		ctx, cancel := context.WithTimeout(s.abandon, 5*time.Second)
		defer cancel()
		if start, err := topics.NewAdmin(s.Admin).Start(ctx, in.Partition); err == nil && start > in.Offset {
			return s.Job.Trimmed(in.Partition, start, in.Offset)
		}
	}
	return s.Job.Truncated(cause)
}

// process runs a stride of the records that wait.
func (s *Slot) process(now time.Time) error {
	f := &s.queue[0]
	in, before := f.input, f.input.Records
	n, err := in.Process(f.records[:min(in.stride, len(f.records))])
	if in.Records > before {
		in.activeAt, in.idle = now, false
	}
	if f.records = f.records[n:]; len(f.records) == 0 {
		*f, s.queue = fetched{}, s.queue[1:]
	}
	in.pace(n, now)
	s.align(in)
	return err
}

// pace fits the stride to the time that n records have taken.
func (in *input) pace(n int, began time.Time) {
	if took := time.Since(began); took > strideTime {
		in.stride = max(minStride, int(time.Duration(n)*strideTime/took))
	} else if n == in.stride && took < strideTime/2 {
		in.stride = min(maxStride, 2*n)
	}
}

// align pauses a source partition that has ended, or that leads the lowest
// watermark by more than it may, and resumes it when that is over.
func (s *Slot) align(in *input) {
	if !in.IsSource() {
		return
	}
	stage, drift := in.Task.Stage, in.Source.Spec.MaxDrift.Milliseconds()
	lowest, known := s.lowest[stage.Pipeline]
	if !known {
		lowest = record.Loaded
	}
	pause := in.Ended() || drift > 0 && stage.Timed && in.Watermark > record.Loaded && in.Watermark-drift > lowest
	if pause == in.paused {
		return
	}
	partition := map[string][]int32{in.Partition.Topic: {in.Partition.Index}}
	if in.paused = pause; !pause {
		s.consumer.ResumeFetchPartitions(partition)
		s.queue, in.parked = append(s.queue, in.parked...), nil
		return
	}
	s.consumer.PauseFetchPartitions(partition)
	s.queue = slices.DeleteFunc(s.queue, func(f fetched) bool {
		if f.input == in && !in.Ended() {
			in.parked = append(in.parked, f)
		}
		return f.input == in
	})
}

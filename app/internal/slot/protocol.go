package slot

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app/internal/assign"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// protocol carries tasks in the user data of Kafka's consumer protocol. The
// partitions beside them are only for the usual tools to show. Its name holds
// its version.
type protocol struct{ *Instance }

// subscription is what a member tells the leader.
type subscription struct {
	Instance string
	Shape    int // of the manifest that it runs under
	Stages   []assign.Stage
	Owned    taskList
	Local    taskList
}

// taskList has task indexes by stage.
type taskList map[string][]int32

func listOf(tasks []assign.Task) taskList {
	return topics.ByTopic(tasks, func(t assign.Task) (string, int32) { return t.Stage, t.Index })
}

func (l taskList) tasks() (tasks []assign.Task) {
	for stage, indexes := range l {
		for _, i := range indexes {
			tasks = append(tasks, assign.Task{Stage: stage, Index: i})
		}
	}
	return tasks
}

func (protocol) Name() string { return "millrace-1" }

func (p protocol) Subscribe(owned []assign.Task, generation int32) []byte {
	sub := subscription{Instance: p.ID, Shape: p.Job.Manifest.Shape, Owned: listOf(owned), Local: listOf(p.Disk.Tasks())}
	for _, s := range p.Job.Stages {
		sub.Stages = append(sub.Stages, assign.Stage{Name: s.Name, Tasks: s.Tasks})
	}
	// The generation makes every rejoin a change, so the coordinator rebalances.
	meta := kmsg.ConsumerMemberMetadata{Version: 3, Topics: p.Job.InputTopics(), Generation: generation}
	meta.UserData, _ = json.Marshal(sub) // it holds only strings and numbers
	return meta.AppendTo(nil)
}

func (p protocol) Assign(metadata map[string][]byte) (map[string][]byte, error) {
	var (
		members []assign.Member
		shapes  []int
	)
	for id, data := range metadata {
		var (
			meta kmsg.ConsumerMemberMetadata
			sub  subscription
		)
		err := meta.ReadFrom(data)
		if err == nil {
			err = json.Unmarshal(meta.UserData, &sub)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the subscription of member %s: %w", id, err)
		}
		members = append(members, assign.Member{ID: id, Instance: sub.Instance, Stages: sub.Stages, Owned: sub.Owned.tasks(), Local: sub.Local.tasks()})
		shapes = append(shapes, sub.Shape)
	}
	newest := slices.Max(shapes)
	for i := range members {
		if shapes[i] < newest {
			members[i].Stages = nil // an outdated version, about to notice
		}
	}
	assignments := map[string][]byte{}
	for id, tasks := range assign.Assign(assign.Separate(members, p.groupOf)) {
		var partitions []topics.Partition
		for _, t := range tasks {
			if stage := p.Job.Stage(t.Stage); stage != nil {
				partitions = append(partitions, stage.Inputs(t.Index)...)
			}
		}
		var a kmsg.ConsumerMemberAssignment
		for topic, indexes := range topics.ByTopic(partitions, topics.Partition.Split) {
			a.Topics = append(a.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: indexes})
		}
		a.UserData, _ = json.Marshal(listOf(tasks))
		assignments[id] = a.AppendTo(nil)
	}
	return assignments, nil
}

func (p protocol) groupOf(stage string) string {
	if s := p.Job.Stage(stage); s != nil {
		return s.Group
	}
	return ""
}

func (protocol) Parse(data []byte) ([]assign.Task, error) {
	var (
		a    kmsg.ConsumerMemberAssignment
		list taskList
	)
	err := a.ReadFrom(data)
	if err == nil {
		err = json.Unmarshal(a.UserData, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the assignment: %w", err)
	}
	return list.tasks(), nil
}

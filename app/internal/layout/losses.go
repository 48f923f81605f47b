package layout

import (
	"fmt"

	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Gone is the error for a topic that was deleted under a job.
func Gone(topic string) error {
	return fmt.Errorf("topic %s was deleted, or deleted and created again, so the job's offsets in it mean nothing: start afresh under another application id", topic)
}

// Trimmed is the error for an input that starts after the job's offset in it.
func (j *Job) Trimmed(p topics.Partition, start, offset int64) error {
	return fmt.Errorf("%v now starts at offset %d, so the %d offsets from %d on were deleted before the job had read them: %s",
		p, start, start-offset, offset, j.wayOut())
}

// Truncated is the error for an input that ends before the job's offset in it.
func (j *Job) Truncated(cause error) error {
	return fmt.Errorf("the brokers have lost records that the job has read: %s: %w", j.wayOut(), cause)
}

func (j *Job) wayOut() string {
	if j.Plan.Plain() {
		return "to go on without them, reset the offsets of group " + j.ID
	}
	return "start afresh under another application id"
}

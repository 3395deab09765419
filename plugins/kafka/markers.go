package kafka

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"

	"github.com/rowferry-project/rowferry/core/fault"
	"github.com/rowferry-project/rowferry/plugins/internal/queue"
	"github.com/rowferry-project/rowferry/resume"
)

// A job's markers live in a compacted topic of its own, under one key, with a
// partition per lane. An open transaction hides everything behind it in its
// partition, so lanes that shared one could not read each other's last commit.

const (
	markerPrefix  = "_rowferry"
	markerVersion = 1
	// markerHeader is the version, then the sequence number.
	markerHeader = 1 + 8
	// usualLanes get a partition before there is a plan, since adding one later takes as long as creating the topic.
	usualLanes = 4
)

var markerKey = []byte("marker")

// markerTopicSettings keep the newest marker for ever and little else. Only
// closed segments are compacted, so segments close early.
var markerTopicSettings = []createtopics.RequestConfig{
	{Name: "cleanup.policy", Value: "compact"},
	{Name: "max.message.bytes", Value: strconv.Itoa(resume.MaxMarkerBytes + 4096)},
	{Name: "segment.bytes", Value: strconv.Itoa(64 << 20)},
	{Name: "segment.ms", Value: strconv.Itoa(4 * 60 * 60 * 1000)},
}

// markerStore is the marker topic of one job and target.
type markerStore struct {
	cluster     *cluster
	topic       string
	replication int
}

// markerTopic ends in a hash, because the readable part is ambiguous and may be cut.
func markerTopic(job, target string) string {
	sum := sha256.Sum256([]byte(job + "/" + target))
	return fmt.Sprintf("%s-%.100s-%.100s-%x", markerPrefix, job, withoutBraces.Replace(target), sum[:6])
}

func (m markerStore) partition(lane int) partition { return partition{m.topic, int32(lane)} }

func (m markerStore) transactionalID(lane int) string { return m.topic + "-" + strconv.Itoa(lane) }

func (m markerStore) definition(partitions int) createtopics.RequestTopic {
	return newTopic(m.topic, partitions, m.replication, markerTopicSettings...)
}

// check finds out whether the topic is usable or could be created, and changes nothing.
func (m markerStore) check(ctx context.Context) error {
	count, err := m.cluster.partitionCount(ctx, m.topic)
	switch {
	case err != nil:
	case count == 0:
		err = m.cluster.requestTopics(ctx, true, m.definition(usualLanes+1))
	default:
		err = m.checkPolicy(ctx)
	}
	return m.explain(err)
}

// prepare makes sure that the topic has a partition for a lane. If it has not,
// it gets those of all the plan's lanes at once.
func (m markerStore) prepare(ctx context.Context, lane, lanes int) error {
	wanted := max(lane, lanes) + 1
	count, err := m.cluster.partitionCount(ctx, m.topic)
	if err == nil && count == 0 {
		if err = m.cluster.createTopics(ctx, m.definition(max(wanted, usualLanes+1))); err == nil {
			count, err = m.cluster.partitionCount(ctx, m.topic)
		}
	}
	if err == nil {
		err = m.checkPolicy(ctx)
	}
	if err == nil && count <= lane {
		err = m.cluster.growTopic(ctx, m.topic, int32(wanted))
	}
	return m.explain(err)
}

func (m markerStore) checkPolicy(ctx context.Context) error {
	settings, err := m.cluster.settings(ctx, m.topic)
	if err == nil && settings[m.topic].cleanupPolicy != "compact" {
		return fault.Hint(
			fmt.Errorf("the marker topic %s has cleanup.policy=%s, under which the job's progress can expire", m.topic, settings[m.topic].cleanupPolicy),
			"set its cleanup.policy to compact alone")
	}
	return err
}

func (m markerStore) explain(err error) error {
	if hasCode(err, kafkago.TopicAuthorizationFailed) {
		return fault.Hint(err, "allow Create, Alter, Read, Write and DescribeConfigs on topics that start with %s, %s",
			markerPrefix, withoutTransactions)
	}
	return err
}

// peek returns a lane's last marker that no open transaction hides.
func (m markerStore) peek(ctx context.Context, lane int) (resume.Marker, error) {
	count, err := m.cluster.partitionCount(ctx, m.topic)
	if err != nil || count <= lane {
		return resume.Marker{}, m.explain(err)
	}
	return m.last(ctx, lane)
}

// settled returns the last marker of a lane that has just been fenced.
func (m markerStore) settled(ctx context.Context, lane int) (resume.Marker, error) {
	// Were an undecided transaction left, the marker before it could be out of date.
	end, err := m.cluster.offset(ctx, m.partition(lane), highWatermark)
	if err != nil || end == 0 {
		return resume.Marker{}, err
	}
	if err := m.cluster.awaitStable(ctx, m.partition(lane), end, settleTimeout); err != nil {
		return resume.Marker{}, err
	}
	return m.last(ctx, lane)
}

func (m markerStore) last(ctx context.Context, lane int) (resume.Marker, error) {
	at := m.partition(lane)
	// Compaction may remove a marker during the search, but only for a newer
	// one. So there is none only if the end has stayed where it was.
	for searched := int64(0); ; {
		end, err := m.cluster.offset(ctx, at, lastStable)
		if err != nil || end == searched {
			return resume.Marker{}, err
		}
		value, err := m.lastBefore(ctx, at, end)
		if err != nil {
			return resume.Marker{}, m.explain(err)
		}
		if value != nil {
			marker, err := decodeMarker(value)
			if err != nil {
				return resume.Marker{}, fmt.Errorf("%v: %w", at, err)
			}
			return marker, nil
		}
		searched = end
	}
}

// lastBefore reads backwards in growing windows, so that its cost does not
// depend on how long the job has run. A commit takes two offsets.
func (m markerStore) lastBefore(ctx context.Context, at partition, end int64) (value []byte, err error) {
	start, err := m.cluster.offset(ctx, at, earliest)
	for window := int64(2); err == nil && value == nil && end > start; window *= 4 {
		from := max(start, end-window)
		err = m.cluster.scan(ctx, at, from, end, func(r record) error {
			if !bytes.Equal(r.key, markerKey) || r.value == nil {
				return fmt.Errorf("%v, offset %d: %w", at, r.offset, errNotMarker)
			}
			value = bytes.Clone(r.value)
			return nil
		})
		end = from
	}
	return value, err
}

var errNotMarker = errors.New("the message is not a rowferry marker; nothing else may write to this topic")

func encodeMarker(marker resume.Marker) []byte {
	value := make([]byte, 0, markerHeader+len(marker.Data))
	return append(bigEndian.AppendUint64(append(value, markerVersion), marker.Seq), marker.Data...)
}

func decodeMarker(value []byte) (resume.Marker, error) {
	switch {
	case len(value) > 0 && value[0] > markerVersion:
		return resume.Marker{}, queue.Newer("marker", int(value[0]))
	case len(value) < markerHeader || value[0] != markerVersion:
		return resume.Marker{}, errNotMarker
	}
	return resume.Marker{Seq: bigEndian.Uint64(value[1:]), Data: value[markerHeader:]}, nil
}

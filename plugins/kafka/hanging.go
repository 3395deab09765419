package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg" //nolint:depguard // only to encode one request, which no test reads rows back with

	"github.com/rowferry-project/rowferry/core/fault"
)

// A transaction hangs in a partition that its coordinator never told of the
// outcome. The id's next commit or abort there would decide it, rightly or not.

// awaitPredecessors waits until no earlier holder of the id has a transaction
// open in the partitions, which come grouped by topic.
func (p *producer) awaitPredecessors(ctx context.Context, partitions []partition) error {
	return settle(ctx, func() error {
		byLeader, err := p.cluster.byLeader(ctx, partitions)
		if err != nil {
			return err
		}
		for addr, led := range byLeader {
			if err := p.findHanging(ctx, addr, led); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *producer) findHanging(ctx context.Context, addr string, partitions []partition) error {
	request := new(describeProducers)
	for _, at := range partitions {
		if n := len(request.topics); n == 0 || request.topics[n-1].Topic != at.topic {
			request.topics = append(request.topics, kmsg.DescribeProducersRequestTopic{Topic: at.topic})
		}
		topic := &request.topics[len(request.topics)-1]
		topic.Partitions = append(topic.Partitions, at.index)
	}
	if _, err := ask[*describeProducers](ctx, p.cluster, addr, request); err != nil {
		return err
	}
	for _, topic := range request.response.Topics {
		for _, result := range topic.Partitions {
			at := partition{topic.Topic, result.Partition}
			if result.ErrorCode == int16(kafkago.TopicAuthorizationFailed) {
				p.cluster.warnedUnchecked.Do(func() {
					slog.Warn("cannot look for a hanging transaction of this job; allow Read on the topic", "topic", at.topic)
				})
			} else if result.ErrorCode != 0 {
				return p.cluster.partitionError(at, result.ErrorCode, "")
			}
			for _, other := range result.ActiveProducers {
				if other.ProducerID == p.identity.id && other.ProducerEpoch < int32(p.identity.epoch) && other.CurrentTxnStartOffset >= 0 {
					return fault.Hint(
						fmt.Errorf("%v: the job's transaction at offset %d has ended, but still hangs there: %w", at, other.CurrentTxnStartOffset, errPending),
						"Kafka 4.3 and 4.4 forget a partition that has no leader when a transaction ends (KAFKA-20734); "+
							"abort the job's hanging transactions with kafka-transactions.sh. That may lose or repeat their rows, "+
							"so resume and check the topic with rowferry verify, or delete it and copy anew with --fresh")
				}
			}
		}
	}
	return nil
}

// describeProducers is a request that kafka-go lacks. A broker before 2.8 leaves its response empty.
type describeProducers struct {
	topics   []kmsg.DescribeProducersRequestTopic
	offered  bool
	response kmsg.DescribeProducersResponse
}

func (*describeProducers) ApiKey() protocol.ApiKey { return protocol.ApiKey(kmsg.DescribeProducers) } //nolint:revive,staticcheck // kafka-go's spelling

func (d *describeProducers) Required(versions map[protocol.ApiKey]int16) bool {
	_, d.offered = versions[d.ApiKey()]
	return true
}

func (d *describeProducers) RawExchange(broker io.ReadWriter) (protocol.Message, error) {
	if !d.offered {
		return d, nil
	}
	request := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, &kmsg.DescribeProducersRequest{Topics: d.topics}, 0)
	if _, err := broker.Write(request); err != nil {
		return nil, err
	}
	var header struct {
		Size, CorrelationID int32
		Tags                uint8
	}
	if err := binary.Read(broker, binary.BigEndian, &header); err != nil {
		return nil, err
	}
	var body bytes.Buffer
	if _, err := io.CopyN(&body, broker, int64(header.Size)-4-1); err != nil {
		return nil, err
	}
	return d, d.response.ReadFrom(body.Bytes())
}

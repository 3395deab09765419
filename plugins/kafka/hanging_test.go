package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rowferry-project/rowferry/integration/testenv"
)

func TestALaneWaitsForItsHangingTransactionToBeAborted(t *testing.T) {
	t.Parallel()
	broker := testenv.Private(t, "kafka", testenv.Options{Settings: func(*testenv.Server) []string {
		return []string{"transaction.partition.verification.enable=false"}
	}})
	topic := testenv.KafkaTopicAt(t, broker.URL(), "data")
	topic.Create(1)
	j := newJob(t, topic.URL, items)

	// The coordinator never hears of this partition, so it sends it no outcome.
	l := j.open(1)
	lost := l.Session.(*session).outbox.producer
	lost.enlisted[partition{topic.Name, 0}] = true
	l.write(itemBatch(t, items, 0, 10))
	l.send()
	clear(lost.enlisted)

	j.open(2)
	j.open(2) // another lane's transaction is not this one's concern
	l, err := j.tryOpen(1)
	if err == nil {
		l.write(itemBatch(t, items, 0, 10))
		must(t, l.commit("10"))
		t.Fatalf("the lane opened, and its commit left %d messages for 10 rows", len(topic.Records()))
	}
	wantError(t, err, "topic data, partition 0", "offset 0", "kafka-transactions.sh")

	abort := kmsg.NewPtrWriteTxnMarkersRequest()
	abort.Markers = []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: lost.identity.id, ProducerEpoch: lost.identity.epoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic.Name, Partitions: []int32{0}}},
	}}
	aborted, err := abort.RequestWith(t.Context(), topic.Client)
	must(t, err)
	must(t, kerr.ErrorForCode(aborted.Markers[0].Topics[0].Partitions[0].ErrorCode))
	j.copy(itemBatch(t, items, 0, 10))
	wantValues(t, topic, itemJSON(0, 10))
}

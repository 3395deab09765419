package kafka

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rowferry-project/rowferry/core/fault"
	"github.com/rowferry-project/rowferry/core/row"
	"github.com/rowferry-project/rowferry/resume"
	"github.com/rowferry-project/rowferry/writer"
)

func TestKeysArePlacedAsTheJavaClientPlacesThem(t *testing.T) {
	topic := newTopicName(t)
	const rows, partitions = 40000, 5 // enough for several sends
	newJob(t, fmt.Sprint(topic.URL, "?partitions=", partitions), items).copy(itemBatch(t, items, 0, rows))
	wantValues(t, topic, itemJSON(0, rows))

	java := kgo.StickyKeyPartitioner(nil).ForTopic(topic.Name)
	last := map[int32]int{}
	for r := range topic.All() {
		var id int
		if _, err := fmt.Sscanf(string(r.Key), `{"id":%d}`, &id); err != nil || string(r.Value) != itemJSON(id, id+1)[0] {
			t.Fatalf("key %s has the value %s", r.Key, r.Value)
		}
		if want := java.Partition(r, partitions); int(r.Partition) != want {
			t.Fatalf("key %s is in partition %d, want %d", r.Key, r.Partition, want)
		}
		if id < last[r.Partition] {
			t.Fatalf("id %d comes after %d", id, last[r.Partition])
		}
		last[r.Partition] = id
	}
}

func TestRowsWithoutAKeyAreSpread(t *testing.T) {
	topic := newTopicName(t)
	newJob(t, topic.URL+"?partitions=3", keyless).copy(itemBatch(t, keyless, 0, 30))
	var counts [3]int
	for r := range topic.All() {
		if counts[r.Partition]++; r.Key != nil {
			t.Errorf("key = %q, want null", r.Key)
		}
	}
	if counts != [3]int{10, 10, 10} {
		t.Errorf("rows per partition = %v", counts)
	}
}

func changes(t *testing.T, schema *row.Schema, kinds ...row.Kind) row.Batch {
	t.Helper()
	b := row.NewBuilder(schema)
	for _, kind := range kinds {
		b.Int(0, 1)
		b.Bytes(1, []byte("a"))
		must(t, b.EndRow(kind))
	}
	return b.Finish()
}

func TestRemovalsAreTombstonesUnderTheNamedKey(t *testing.T) {
	topic := newTopicName(t)
	kinds := []row.Kind{row.Insert, row.UpdateBefore, row.Delete, row.UpdateAfter}
	newJob(t, topic.URL+"?key=name,id", items).copy(changes(t, items, kinds...))
	records := topic.Records()
	if len(records) != len(kinds) {
		t.Fatalf("got %d records, want %d", len(records), len(kinds))
	}
	for i, r := range records {
		if string(r.Key) != `{"name":"a","id":1}` || (r.Value == nil) != kinds[i].Removes() {
			t.Errorf("%v gave key %s and value %q", kinds[i], r.Key, r.Value)
		}
	}
}

func TestRowsThatTheTopicCannotTakeAreRejectedAlone(t *testing.T) {
	topic := newTopicName(t)
	const limit = 2000
	topic.Create(1, fmt.Sprint("max.message.bytes=", limit))
	j := newJob(t, topic.URL, keyless)
	l := j.open(1)

	// Around the limit, the broker must accept every row that the writer does.
	b := row.NewBuilder(keyless)
	for size := limit - 120; size < limit-60; size++ {
		must(t, b.Append(1, strings.Repeat("x", size)))
	}
	batch := b.Finish()
	rejected, _ := errors.AsType[writer.Rejected](l.Write(t.Context(), batch))
	wantError(t, rejected.Err(), "takes 2001 bytes", "allows 2000", "max.message.bytes")
	wantError(t, l.Write(t.Context(), changes(t, keyless, row.Delete)), "a delete needs a message key")
	must(t, l.commit(""))
	must(t, j.open(resume.Control).step(writer.After))
	if got, want := len(topic.Records()), batch.Len()-len(rejected); got != want || got == 0 {
		t.Errorf("%d rows were written, want %d", got, want)
	}
}

func TestBatchesFitIntoTheTopicsSegments(t *testing.T) {
	topic := newTopicName(t)
	const segment, fitting = 1 << 20, 8
	topic.Create(1, fmt.Sprint("max.message.bytes=", 8*segment), fmt.Sprint("segment.bytes=", segment))
	j := newJob(t, topic.URL, keyless)
	l := j.open(1)

	b := row.NewBuilder(keyless)
	for range fitting {
		must(t, b.Append(1, strings.Repeat("x", segment*2/5)))
	}
	must(t, b.Append(1, strings.Repeat("x", segment)))
	rejected, _ := errors.AsType[writer.Rejected](l.Write(t.Context(), b.Finish()))
	wantError(t, rejected.Err(), fmt.Sprint("allows ", segment), "segment.bytes")
	must(t, l.commit(""))
	must(t, j.open(resume.Control).step(writer.After))
	if got := len(topic.Records()); got != fitting {
		t.Errorf("%d rows were written, want %d", got, fitting)
	}
}

func TestOpenSettlesWhatAKilledProcessLeft(t *testing.T) {
	topic := newTopicName(t)
	topic.Create(2)
	killed := newJob(t, topic.URL, items).open(1)
	killed.write(itemBatch(t, items, 0, 10))
	must(t, killed.commit("10"))
	killed.write(itemBatch(t, items, 10, 20))
	// It gets as far as sending the next marker.
	s := killed.Session.(*session)
	marker := &recordBatch{partition: s.markers.partition(1)}
	marker.add(markerKey, encodeMarker(resume.Marker{Seq: 2, Data: []byte("20")}))
	must(t, s.outbox.flush(t.Context(), marker))

	j := newJob(t, topic.URL, items)
	wantMarker(t, j.peek(1), 1, "10")
	successor := j.open(1)
	wantMarker(t, successor.marker, 1, "10")
	wantValues(t, topic, itemJSON(0, 10))

	if err := killed.commit("20"); !errors.Is(err, fault.ErrFenced) {
		t.Errorf("commit of the old session: %v, want ErrFenced", err)
	}
	successor.write(itemBatch(t, items, 10, 20))
	must(t, successor.commit("20"))
	must(t, j.open(resume.Control).step(writer.After))
	wantValues(t, topic, itemJSON(0, 20))
}

func TestCloseAbortsAtOnce(t *testing.T) {
	topic := newTopicName(t)
	topic.Create(1)
	j := newJob(t, topic.URL, items)
	abandoned := j.open(2)
	abandoned.write(itemBatch(t, items, 100, 110))
	abandoned.send()
	must(t, abandoned.Close())
	j.copy(itemBatch(t, items, 0, 3))
	wantValues(t, topic, itemJSON(0, 3))
}

func TestAfterWaitsForAnOlderTransactionOfAnotherProducer(t *testing.T) {
	topic := newTopicName(t)
	topic.Create(1)
	other := newJob(t, topic.URL, items)
	other.load.Job = "other"
	blocker := other.open(1)
	blocker.write(itemBatch(t, items, 100, 101))
	blocker.send()

	j := newJob(t, topic.URL, items)
	control, l := j.open(resume.Control), j.open(1)
	l.write(itemBatch(t, items, 0, 3))
	must(t, l.commit(""))
	wantValues(t, topic, nil)
	closed := make(chan error, 1)
	time.AfterFunc(200*time.Millisecond, func() { closed <- blocker.Close() })
	must(t, control.step(writer.After))
	wantValues(t, topic, itemJSON(0, 3))
	must(t, <-closed)
}

func TestAFencedSessionRunsNoStep(t *testing.T) {
	topic := newTopicName(t)
	j := newJob(t, topic.URL, items)
	old := j.open(resume.Control)
	j.open(resume.Control)
	if err := old.step(writer.Before); !errors.Is(err, fault.ErrFenced) || topic.Exists() {
		t.Errorf("step = %v, topic exists = %v", err, topic.Exists())
	}
}

func TestTimedOutTransactionIsRetryableAndNamesTheOption(t *testing.T) {
	topic := newTopicName(t)
	topic.Create(1)
	j := newJob(t, topic.URL+"?transaction_timeout=1s", items)
	l := j.open(1)
	l.write(itemBatch(t, items, 0, 3))
	l.send()
	must(t, j.Writer.(*topicWriter).cluster.awaitStable(t.Context(), partition{topic.Name, 0}, 3, time.Minute))
	err := l.commit("")
	wantError(t, err, "open for more than 1s", "transaction_timeout")
	if !fault.IsRetryable(err) || errors.Is(err, fault.ErrFenced) {
		t.Errorf("%v should be retryable, not fenced", err)
	}
	wantMarker(t, j.open(1).marker, 0, "")
}

func TestInspectDescribesTheTopicAndCreatesNothing(t *testing.T) {
	topic := newTopicName(t)
	j := newJob(t, topic.URL, items)
	wantContents := func(want writer.Contents) {
		t.Helper()
		target, err := j.inspect()
		must(t, err)
		if target.Contents != want || target.Guarantee != resume.ExactlyOnce || !target.KeepsMarkers {
			t.Errorf("target = %+v, want contents %d", target, want)
		}
	}
	wantContents(writer.Missing)
	wantMarker(t, j.peek(resume.Control), 0, "")
	if topic.Exists() || markerTopicOf(t, topic).Exists() {
		t.Error("a topic was created")
	}
	topic.Create(2)
	wantContents(writer.Empty)
	j.copy(itemBatch(t, items, 0, 1))
	wantContents(writer.Filled)
	overwrite := writer.Step{Phase: writer.Before, Overwrite: true}
	wantError(t, j.open(resume.Control).Session.(writer.Stepper).Step(t.Context(), overwrite), "does not delete")
	topic.Delete()
	wantContents(writer.Missing)
	wantMarker(t, j.open(1).marker, 1, "done")
}

func TestAtLeastOnceUsesNoTransactionsOrMarkers(t *testing.T) {
	topic := newTopicName(t)
	j := newJob(t, topic.URL+"?guarantee=at-least-once", items)
	if target, err := j.inspect(); err != nil || target.Guarantee != resume.AtLeastOnce || target.KeepsMarkers {
		t.Errorf("target = %+v, %v", target, err)
	}
	j.copy(itemBatch(t, items, 0, 5))
	wantValues(t, topic, itemJSON(0, 5))
	if topic.Records()[0].Attrs.IsTransactional() || markerTopicOf(t, topic).Exists() {
		t.Error("a transaction or a marker topic was used")
	}
}

func TestInspectRefusesWhatCannotWork(t *testing.T) {
	topic := newTopicName(t)
	_, err := newJob(t, topic.URL+"?key=nmae", items).inspect()
	wantError(t, err, `no column "nmae"`, `did you mean "name"`)
	_, err = newJob(t, topic.URL+"?replication=99", items).inspect()
	wantError(t, err, "create topic "+topic.Name, "option replication")

	topic.Create(1, "cleanup.policy=compact")
	_, err = newJob(t, topic.URL, keyless).inspect()
	wantError(t, err, "is compacted", "key=id")

	_, err = newJob(t, topic.URL+"?transaction_timeout=24h", items).tryOpen(1)
	wantError(t, err, "transaction.max.timeout.ms")
}

func TestBadURLsAreRefusedWithoutConnecting(t *testing.T) {
	for url, want := range map[string]string{
		"kafka://127.0.0.1/a b":                            "not a topic name",
		"kafka://127.0.0.1/{tabel}":                        "not a topic name",
		"kafka://127.0.0.1/t?values=native":                "are for the formats",
		"kafka://127.0.0.1/a/b":                            "not a topic name",
		"kafka://127.0.0.1/_rowferry-x":                    "marker topics",
		"kafka://127.0.0.1,/t":                             "not a host",
		"kafka://127.0.0.1/t?sasl=scram-sha-256":           "needs a user",
		"kafka://u:hush%07@127.0.0.1/t?sasl=scram-sha-256": "SCRAM does not allow",
	} {
		_, err := Plugin.Writer.Open(t.Context(), url)
		if wantError(t, err, want); strings.Contains(err.Error(), "hush") {
			t.Errorf("%v shows the password", err)
		}
	}
}

// silentBroker accepts connections and never answers.
func silentBroker(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestASilentSeedIsPassedOverOrTimesOut(t *testing.T) {
	topic := newTopicName(t)
	silent := silentBroker(t)
	_, err := newJob(t, strings.Replace(topic.URL, "://", "://"+silent+",", 1), items).inspect()
	must(t, err)

	_, err = newJob(t, "kafka://"+silent+"/t", items).inspect()
	if wantError(t, err, "connect to "+silent); !fault.IsRetryable(err) {
		t.Errorf("%v should be retryable", err)
	}
}

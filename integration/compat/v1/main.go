// Command v1 is a plugin as someone might have written it against the first
// protocol: it shares no code with rowferry and carries its own copy of that
// protocol. Every release must run it, so neither file is ever edited.
//
// Its reader counts to "rows". Its writer appends the column "n" to the file "to".
package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

//go:embed protocol.binpb
var protocol []byte

type object = map[string]any

// request has the fields that this plugin reads from any call.
type request struct {
	Options  map[string]struct{ Items []string }
	Position []byte
	Write    *struct{ Schema, Rows []byte }
}

var (
	options  sync.Map
	metadata = arrow.NewMetadata([]string{"rowferry.table", "rowferry.key"}, []string{"numbers", `["n"]`})
	schema   = arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, &metadata)
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if os.Getenv("ROWFERRY_PLUGIN") != "rows" {
		log.Fatal("rowferry starts this program")
	}
	var set descriptorpb.FileDescriptorSet
	must(0, proto.Unmarshal(protocol, &set))
	files := must(protodesc.NewFiles(&set))
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		path, _ := grpc.MethodFromServerStream(stream)
		method, err := files.FindDescriptorByName(protoreflect.FullName(filepath.Dir(path)[1:] + "." + filepath.Base(path)))
		if err != nil {
			return err
		}
		return call{stream, method.(protoreflect.MethodDescriptor)}.serve(stream.Context())
	}))
	listener := must(net.Listen("unix", filepath.Join(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"), "v1")))
	fmt.Printf("1|1|unix|%s|grpc\n", listener.Addr())
	log.Fatal(server.Serve(listener))
}

type call struct {
	stream grpc.ServerStream
	method protoreflect.MethodDescriptor
}

func (c call) receive() (r request, err error) {
	message := dynamicpb.NewMessage(c.method.Input())
	if err := c.stream.RecvMsg(message); err != nil {
		return r, err
	}
	return r, json.Unmarshal(must(protojson.Marshal(message)), &r)
}

func (c call) send(response object) error {
	message := dynamicpb.NewMessage(c.method.Output())
	must(0, protojson.Unmarshal(must(json.Marshal(response)), message))
	return c.stream.SendMsg(message)
}

func option(key string) string {
	value, _ := options.Load(key)
	return fmt.Sprint(value)
}

func (c call) serve(ctx context.Context) error {
	r, err := c.receive()
	if err != nil {
		return err
	}
	switch c.method.Name() {
	case "Describe":
		return c.send(object{
			"name":   "v1",
			"reader": object{"options": []object{{"key": "rows", "type": "int", "default": "3", "identity": "data"}}},
			"writer": object{"options": []object{{"key": "to", "type": "string", "required": true, "url": "file", "identity": "data"}}},
		})
	case "Watch":
		for ctx.Err() == nil && c.send(object{}) == nil {
			time.Sleep(100 * time.Millisecond)
		}
		os.Exit(0)
	case "Configure":
		for key, value := range r.Options {
			options.Store(key, value.Items[0])
		}
	case "InspectSource":
		return c.send(object{"tables": []object{{"schema": encode(ipc.GetSchemaPayload(schema, memory.DefaultAllocator))}}})
	case "Plan":
		return c.send(object{"splits": []object{{"table": "numbers"}}})
	case "Read":
		return c.read(r)
	case "InspectTarget":
		return c.send(object{"guarantee": "GUARANTEE_AT_LEAST_ONCE", "refill": "REFILL_APPENDS", "maxSessions": 1})
	case "Session":
		return c.write(r)
	}
	return c.send(object{})
}

func encode(payload ipc.Payload) []byte {
	var out bytes.Buffer
	must(payload.WritePayload(&out))
	return out.Bytes()
}

func (c call) read(r request) error {
	last, _ := strconv.Atoi(string(r.Position))
	batch := object{"schema": encode(ipc.GetSchemaPayload(schema, memory.DefaultAllocator))}
	for n := last + 1; n <= must(strconv.Atoi(option("rows"))); n++ {
		rows := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		rows.Field(0).(*array.Int64Builder).Append(int64(n))
		batch["rows"] = encode(must(ipc.GetRecordBatchPayload(rows.NewRecordBatch())))
		if err := c.send(object{"batch": batch, "next": []byte(strconv.Itoa(n))}); err != nil {
			return err
		}
		delete(batch, "schema")
	}
	return nil
}

func (c call) write(r request) error {
	file := must(os.OpenFile(option("to"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer func() { _ = file.Close() }()
	var encodedSchema []byte
	for open := true; open; {
		if r.Write != nil {
			if r.Write.Schema != nil {
				encodedSchema = r.Write.Schema
			}
			rows := must(must(ipc.NewReader(bytes.NewReader(append(bytes.Clone(encodedSchema), r.Write.Rows...)))).Read())
			for _, n := range rows.Column(rows.Schema().FieldIndices("n")[0]).(*array.Int64).Int64Values() {
				must(fmt.Fprintln(file, n))
			}
		}
		err := c.send(object{})
		if err == nil {
			r, err = c.receive()
		}
		open = err == nil
	}
	return nil
}

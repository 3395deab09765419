package stream_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rowferry-project/rowferry/core/row"
	"github.com/rowferry-project/rowferry/core/stream"
)

type total struct {
	Key string
	Sum int
}

func table(p program) stream.Table { return timed(p, events...).TimedTable("ts") }

func TestTables(t *testing.T) {
	windowed := func(w stream.Window, sessionKey ...string) func(program) texts {
		return func(p program) texts {
			return spelled(stream.Rows[total](table(p).Window(w, "ts", sessionKey...).GroupBy("key, window_start, window_end").Select("key, SUM(n) AS `sum`")))
		}
	}
	sidesOf := func(join func(left, right stream.Table, on string) stream.Table) func(program) texts {
		return func(p program) texts {
			left, right := stream.FromSlice(p, []string{"a"}).Table().As("l"), stream.FromSlice(p, []string{"b"}).Table().As("r")
			return spelled(stream.Changes[string](join(left, right, "l.`value` = r.`value`").Select("COALESCE(l.`value`, '-') || COALESCE(r.`value`, '-')")))
		}
	}
	changes := []stream.Change[total]{{Row: total{"a", 1}}, {Row: total{"b", 2}}, {Kind: row.UpdateAfter, Row: total{"a", 5}}, {Kind: row.Delete, Row: total{Key: "b"}}}
	check(t, []example{
		{"there and back", func(p program) texts {
			return spelled(stream.Rows[event](table(p).Where("n > 3").Where("n < 10 OR n > 10")))
		}, "{a 5 7} {b 12 20} {a 13 7}"},
		{"tumbling", windowed(stream.Tumbling(10 * time.Second)), "~{a 11} {a 7} {b 10} {b 20}"},
		{"sliding over days", windowed(stream.Sliding(48*time.Hour, 24*time.Hour)), "~{a 18} {a 18} {b 30} {b 30}"},
		{"sessions", windowed(stream.Session(4500*time.Millisecond), "key"), "~{a 11} {a 7} {b 10} {b 20}"},
		{"the event time comes back", func(p program) texts {
			return listed(stream.KeyBy(stream.Rows[event](table(p).Where("key = 'b'")), key).Window(stream.Tumbling(10 * time.Second)))
		}, "b[0,10):10 b[10,20):20"},
		{"a join with itself", func(p program) texts {
			events := table(p)
			return spelled(stream.Rows[int](events.As("x").Join(events.As("y"), "x.n = y.n").Where("x.ts < y.ts").Select("y.`second`")))
		}, "13"},
		{"an outer join is a changelog", func(p program) texts {
			joined := stream.FromSlice(p, []string{"c"}).Table().LeftJoin(table(p), "`value` = key").Select("n")
			return spelled(stream.Changes[*int](joined))
		}, "{+I <nil>}"},
		{"a right join", sidesOf(stream.Table.RightJoin), "{+I -b}"},
		{"a full join", sidesOf(stream.Table.FullJoin), "~{+I -b} {+I a-}"},
		{"changes by key", func(p program) texts {
			return spelled(stream.Changes[int](stream.FromChanges(stream.FromSlice(p, changes), "key").Select("SUM(`sum`)")))
		}, "{+I 1} {-U 1} {+U 3} {-U 3} {+U 2} {-U 2} {+U 7} {-U 7} {+U 5}"},
		{"a changelog there and back", func(p program) texts {
			counts := stream.Changes[total](table(p).Where("key = 'b'").GroupBy("key").Select("key, COUNT(*) AS `sum`"))
			return spelled(stream.Changes[total](stream.FromChanges(counts).Where("`sum` = 1")))
		}, "{+I {b 1}} {-U {b 1}}"},
		{"a Go function", func(p program) texts {
			type args struct {
				Text  string
				Times int
			}
			stream.Function(p, "echo", func(a args) (string, error) { return strings.Repeat(a.Text, a.Times), nil })
			return stream.Rows[string](table(p).Where("n < 8").Select("COALESCE(Echo(key, NULLIF(n, 7)), '-')"))
		}, "aaa a - -"},
	})
}

func TestTheFluentFormHasThePlanOfSQL(t *testing.T) {
	explain := func(build func(program, stream.Table) stream.Table) string {
		p := newProgram()
		build(p, table(p)).To("print:")
		plan, err := p.Explain()
		if err != nil {
			t.Fatal(err)
		}
		return plan
	}
	fluent := explain(func(_ program, e stream.Table) stream.Table {
		return e.Window(stream.Tumbling(time.Minute), "ts").As("w").Join(e.As("e"), "w.key = e.key").Where("w.n > 1").GroupBy("w.key").Select("w.key, MAX(e.n) AS most")
	})
	sql := explain(func(p program, e stream.Table) stream.Table {
		return p.SQL(`SELECT w.key, MAX(e.n) AS most FROM TABLE(TUMBLE(TABLE e, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) w
			JOIN e ON w.key = e.key WHERE w.n > 1 GROUP BY w.key`, e.As("e"))
	})
	if fluent != sql || !strings.Contains(sql, "Aggregate") {
		t.Errorf("fluent:\n%s\nSQL:\n%s", fluent, sql)
	}
}

// Package datagen is a reader of made-up rows. Each value follows from the seed,
// the row's number and the column's place alone, so a run can be split and resumed.
package datagen

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/rowferry-project/rowferry/core/row"
	"github.com/rowferry-project/rowferry/plugins"
	"github.com/rowferry-project/rowferry/reader"
	"github.com/rowferry-project/rowferry/resume"
)

// Plugin is the datagen reader.
var Plugin = plugins.Plugin{
	Name:    "datagen",
	Summary: "Makes up rows, the same ones every time.",
	Reader:  plugins.NewReader(open),
}

type config struct {
	Rows    int64    `key:"rows" default:"1000" min:"0" identity:"data" doc:"How many rows to make; 0 makes rows without end."`
	Seed    int64    `key:"seed" default:"1" identity:"data" doc:"Another seed gives other values."`
	Table   string   `key:"table" default:"orders" identity:"data" doc:"The name of the table."`
	Columns []string `key:"columns" type:"texts" identity:"meaning" doc:"The columns to make, as in 'id int64, price decimal(12,2), note string?'. A ? after the type allows NULL. By default, those of an orders table."`
}

// Validate checks the column declarations.
func (c config) Validate() error {
	_, err := c.schema()
	return err
}

type generator struct {
	config
	schema *row.Schema
}

func open(_ context.Context, c config) (reader.Reader, error) {
	schema, err := c.schema()
	return &generator{c, schema}, err
}

const spanVersion = 1

// span is the rows numbered above After and up to Last. It is both a split and a position in one.
type span struct {
	Version int   `json:"v"`
	After   int64 `json:"after"`
	Last    int64 `json:"last"`
}

func (s span) encode() []byte {
	return fmt.Appendf(nil, `{"v":%d,"after":%d,"last":%d}`, spanVersion, s.After, s.Last)
}

func decodeSpan(data []byte) (span, error) {
	var s span
	if err := json.Unmarshal(data, &s); err != nil {
		return s, fmt.Errorf("the stored position is not datagen's: %w", err)
	}
	if s.Version != spanVersion {
		return s, fmt.Errorf("the stored position has format %d, and this release reads format %d", s.Version, spanVersion)
	}
	return s, nil
}

func (g *generator) Inspect(context.Context, reader.InspectRequest) (reader.Source, error) {
	return reader.Source{Tables: []reader.Table{{Schema: g.schema, Rows: g.Rows}}}, nil
}

func (g *generator) Plan(_ context.Context, req reader.PlanRequest) (reader.Plan, error) {
	if g.Rows == 0 {
		return reader.Plan{Splits: []resume.Split{{Table: g.Table, Spec: span{Last: math.MaxInt64}.encode(), Unbounded: true}}}, nil
	}
	plan := reader.Plan{Rows: g.Rows}
	var after int64
	for left := min(max(int64(req.Splits), 1), g.Rows); left > 0; left-- {
		last := after + (g.Rows-after)/left
		plan.Splits = append(plan.Splits, resume.Split{Table: g.Table, Spec: span{After: after, Last: last}.encode()})
		after = last
	}
	return plan, nil
}

func (g *generator) Read(ctx context.Context, req reader.ReadRequest, emit reader.Emit) error {
	stored := req.Split.Spec
	if len(req.From) > 0 {
		stored = req.From
	}
	rest, err := decodeSpan(stored)
	if err != nil {
		return err
	}
	rows := reader.NewBatcher(req, emit)
	values := maker{builder: rows.Builder, seed: uint64(g.Seed)}
	for rest.After < rest.Last {
		rest.After++
		if err := values.addRow(rest.After); err != nil {
			return fmt.Errorf("row %d: %w", rest.After, err)
		}
		if rows.Full() {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := rows.Flush(rest.encode()); err != nil {
				return err
			}
		}
	}
	return rows.Flush(rest.encode())
}

func (*generator) Close() error { return nil }

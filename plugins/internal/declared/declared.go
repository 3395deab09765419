// Package declared reads the option columns of a source that stores no types.
package declared

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rowferry-project/rowferry/core/fault"
	"github.com/rowferry-project/rowferry/core/row"
)

var (
	// An item runs to the next comma outside parentheses and quotes.
	itemPattern = regexp.MustCompile("(?:[^,(`\"]|\\([^)]*\\)?|`[^`]*`?|\"[^\"]*\"?)+")
	// The groups are the name, the type, its two numbers, a question mark, and the constraints. The last colon comes before the type.
	columnPattern = regexp.MustCompile("(?i)^(`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\"|[^\\s`\"(]+?)" +
		`(?:(?:\s*:\s*|\s+)(\w+)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?(\?)?((?:\s+not\s+null|\s+primary\s+key)*))?$`)
)

// aliases are the names that SQL has for the logical types.
var aliases = map[string]row.Type{
	"boolean": row.Bool, "tinyint": row.Int8, "smallint": row.Int16, "int": row.Int32, "integer": row.Int32, "bigint": row.Int64, "long": row.Int64,
	"float": row.Float32, "double": row.Float64, "numeric": row.Decimal, "text": row.String, "varchar": row.String, "char": row.String,
	"binary": row.Bytes, "varbinary": row.Bytes, "blob": row.Bytes, "timestamp_ltz": row.Timestamp, "timestamptz": row.Timestamp,
}

// Items cuts a list at its commas, and mends one that was cut at all of them, as in decimal(12,2).
func Items(list ...string) (items []string) {
	for _, item := range itemPattern.FindAllString(strings.Join(list, ","), -1) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Item is one declaration. Its column is a string unless it is Typed, and nullable if a ? follows the type.
type Item struct {
	row.Column
	Typed bool
	// Required says not null or primary key, and InKey the latter.
	Required, InKey bool
}

// Parse reads NAME TYPE or NAME:TYPE. A time type without digits gets secondDigits.
func Parse(text string, secondDigits int) (item Item, err error) {
	match := columnPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return item, fault.Hint(fault.Option("columns", "%q is not a name and a type, such as price decimal(12,2)", text), "put a name with spaces in double quotes")
	}
	item = Item{row.Column{Name: match[1], Type: row.String, Nullable: match[5] != ""}, match[2] != "", match[6] != "", strings.Contains(strings.ToLower(match[6]), "primary")}
	if quote := item.Name[:1]; quote == "`" || quote == `"` {
		item.Name = strings.ReplaceAll(item.Name[1:len(item.Name)-1], quote+quote, quote)
	}
	if item.Typed {
		err = setType(&item.Column, strings.ToLower(match[2]), match[3], match[4], secondDigits)
	}
	return item, err
}

// Column is Parse for a source that needs the type, and whose times have whole seconds unless it says otherwise.
func Column(text string) (row.Column, error) {
	item, err := Parse(text, 0)
	if err == nil && !item.Typed {
		err = fault.Option("columns", "%q needs a type after its name, as in price decimal(12,2)", text)
	}
	return item.Column, err
}

func setType(c *row.Column, name, first, second string, secondDigits int) error {
	var names []string
	c.Type = aliases[name]
	for t := row.Bool; t <= row.Timestamp; t++ {
		if names = append(names, t.String()); name == t.String() {
			c.Type = t
		}
	}
	switch timed := c.Type == row.Time || c.Type == row.DateTime || c.Type == row.Timestamp; {
	case c.Type == 0:
		return fault.Suggest(fault.Option("columns", "column %q has the unknown type %q", c.Name, name), name, names)
	case c.Type == row.Decimal && first == "":
		return fault.Option("columns", "column %q needs its digits, as in decimal(12,2)", c.Name)
	case c.Type == row.Decimal || second != "":
		// A number that is too large is refused with the schema.
		c.Precision, _ = strconv.Atoi(first)
		c.Scale, _ = strconv.Atoi(second)
	case timed && first == "":
		c.Scale = secondDigits
	case timed:
		c.Scale, _ = strconv.Atoi(first)
	}
	return nil
}

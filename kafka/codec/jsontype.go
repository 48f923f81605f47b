package codec

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	json "github.com/goccy/go-json"
)

var (
	textMethods = []reflect.Type{reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()}
	jsonMethods = []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler]()}
)

// hasAny accepts either half of a pair of methods, because a site may be only
// read or only written.
func hasAny(t reflect.Type, methods []reflect.Type) bool {
	return slices.ContainsFunc(methods, reflect.PointerTo(t).Implements)
}

// jsonProblems lists the parts of t that JSON cannot carry.
func jsonProblems(t reflect.Type) []string {
	c := typeChecker{seen: map[reflect.Type]bool{}}
	c.check(t, "")
	return c.problems
}

type typeChecker struct {
	seen     map[reflect.Type]bool
	problems []string
}

func (c *typeChecker) report(path, format string, args ...any) {
	place := "it"
	if path != "" {
		place = "field " + strings.TrimPrefix(path, ".")
	}
	c.problems = append(c.problems, place+" "+fmt.Sprintf(format, args...))
}

func (c *typeChecker) check(t reflect.Type, path string) {
	if c.seen[t] || hasAny(t, jsonMethods) || hasAny(t, textMethods) {
		return
	}
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		c.report(path, "is a %v (use plain data, or tag the field `json:\"-\"`)", t.Kind())
	case reflect.Pointer:
		c.seen[t] = true
		c.check(t.Elem(), path)
	case reflect.Map:
		if !fitsObjectKey(t.Key()) {
			c.report(path, "is a map with %v keys (use strings or integers)", t.Key())
		}
		fallthrough
	case reflect.Slice, reflect.Array:
		c.seen[t] = true
		c.check(t.Elem(), path+"[]")
	case reflect.Struct:
		c.seen[t] = true
		if !c.checkFields(t, path, nil) && t.Size() > 0 {
			c.report(path, "has no exported fields (export them, or give %v MarshalJSON and UnmarshalJSON methods)", t)
		}
	}
}

// checkFields reports whether t has an exported field, its own or promoted.
// outer lists the structs that embed t.
func (c *typeChecker) checkFields(t reflect.Type, path string, outer []reflect.Type) (exported bool) {
	outer = append(outer, t)
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		target := f.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		embedsStruct := f.Anonymous && target.Kind() == reflect.Struct
		switch {
		case embedsStruct && name == "":
			if !slices.Contains(outer, target) && c.checkFields(target, path, outer) {
				exported = true
			}
		case f.IsExported() || embedsStruct:
			if exported = true; tag != "-" {
				c.check(f.Type, path+"."+f.Name)
			}
		}
	}
	return exported
}

func fitsObjectKey(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.String || reflect.Int <= kind && kind <= reflect.Uintptr ||
		hasAny(t, textMethods) || t.Implements(textMethods[0])
}

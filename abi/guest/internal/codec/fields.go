// Package codec reads and writes JSON as encoding/json does, but with few
// function calls, which are what Go pays most for in WebAssembly. Leaving
// encoding/json out also makes a plugin smaller, and so quicker to load.
//
// It differs in three ways: the ",string" option is not supported, map keys must
// be strings, and only structs that are embedded by value are flattened.
package codec

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

type (
	marshaler   interface{ MarshalJSON() ([]byte, error) }
	unmarshaler interface{ UnmarshalJSON([]byte) error }
)

// plan is what is worked out once for a type.
type plan struct {
	kind                 reflect.Kind
	marshals, unmarshals bool
	elem                 *plan   // of a pointer, slice, array or map
	fields               []field // of a struct
}

type field struct {
	name                string
	index               []int
	offset, size        uintptr
	omitEmpty, omitZero bool
	omitBlank           bool // it is left out if its memory is all zero
	*plan
}

var (
	mu    sync.Mutex
	plans = map[reflect.Type]*plan{}
)

func planOf(t reflect.Type) *plan {
	mu.Lock()
	defer mu.Unlock()
	return makePlan(t)
}

func makePlan(t reflect.Type) *plan {
	if p, ok := plans[t]; ok {
		return p
	}
	p := &plan{kind: t.Kind()}
	plans[t] = p // before its parts, which may refer back to it
	if p.kind != reflect.Pointer && p.kind != reflect.Interface {
		_, p.marshals = reflect.Zero(t).Interface().(marshaler)
		_, p.unmarshals = reflect.New(t).Interface().(unmarshaler)
	}
	switch {
	case p.marshals && p.unmarshals:
	case p.kind == reflect.Struct:
		p.fields = fieldsOf(t)
	case p.kind == reflect.Pointer, p.kind == reflect.Slice, p.kind == reflect.Array, p.kind == reflect.Map:
		p.elem = makePlan(t.Elem())
	}
	return p
}

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-":
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			for _, inner := range fieldsOf(f.Type) {
				inner.index, inner.offset = append([]int{i}, inner.index...), f.Offset+inner.offset
				fields = append(fields, inner)
			}
		case f.IsExported():
			if name == "" {
				name = f.Name
			}
			omitEmpty := strings.Contains(options, "omitempty")
			omitZero := strings.Contains(options, "omitzero")
			kind := f.Type.Kind()
			fields = append(fields, field{
				name: name, index: []int{i}, offset: f.Offset, size: f.Type.Size(), plan: makePlan(f.Type),
				omitEmpty: omitEmpty, omitZero: omitZero,
				omitBlank: omitZero || omitEmpty && kind != reflect.Struct && kind != reflect.Array,
			})
		}
	}
	// A field hides those of its name that are embedded deeper.
	return slices.DeleteFunc(slices.Clone(fields), func(f field) bool {
		return slices.ContainsFunc(fields, func(g field) bool {
			return g.name == f.name && len(g.index) < len(f.index)
		})
	})
}

// find prefers the field of exactly this name to one in another letter case.
func (p *plan) find(name []byte) *field {
	for i := range p.fields {
		if p.fields[i].name == string(name) {
			return &p.fields[i]
		}
	}
	for i := range p.fields {
		if strings.EqualFold(p.fields[i].name, string(name)) {
			return &p.fields[i]
		}
	}
	return nil
}

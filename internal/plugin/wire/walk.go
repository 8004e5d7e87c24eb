package wire

import (
	"reflect"
	"sync"

	"github.com/paddock-run/paddock/abi"
)

var (
	dataType  = reflect.TypeFor[abi.Data]()
	dataTypes sync.Map // reflect.Type to bool
)

// holdsData reports whether a value of type t can contain an abi.Data. Of the
// ABI's types, only Data itself is recursive.
func holdsData(t reflect.Type) bool {
	if known, ok := dataTypes.Load(t); ok {
		return known.(bool)
	}
	holds := t == dataType
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		holds = holdsData(t.Elem())
	case reflect.Struct:
		for i := 0; !holds && i < t.NumField(); i++ {
			holds = t.Field(i).IsExported() && holdsData(t.Field(i).Type)
		}
	}
	dataTypes.Store(t, holds)
	return holds
}

// replaceData passes each abi.Data in v through f. It sets v itself, and copies
// whatever v points to rather than change it.
func replaceData(v reflect.Value, f func(abi.Data) (abi.Data, error)) (err error) {
	t := v.Type()
	if !holdsData(t) || v.IsZero() {
		return nil
	}
	if t == dataType {
		d := v.Addr().Interface().(*abi.Data)
		*d, err = f(*d)
		return err
	}
	switch t.Kind() {
	case reflect.Struct:
		for i := 0; err == nil && i < t.NumField(); i++ {
			if field := v.Field(i); field.CanSet() {
				err = replaceData(field, f)
			}
		}
	case reflect.Pointer:
		copied := reflect.New(t.Elem())
		copied.Elem().Set(v.Elem())
		v.Set(copied)
		err = replaceData(v.Elem(), f)
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(t, 0, v.Len()), v))
		for i := 0; err == nil && i < v.Len(); i++ {
			err = replaceData(v.Index(i), f)
		}
	case reflect.Map:
		copied, item := reflect.MakeMapWithSize(t, v.Len()), reflect.New(t.Elem()).Elem()
		for entries := v.MapRange(); err == nil && entries.Next(); {
			item.SetIterValue(entries)
			err = replaceData(item, f)
			copied.SetMapIndex(entries.Key(), item)
		}
		v.Set(copied)
	}
	return err
}

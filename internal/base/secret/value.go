package secret

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// MaskValue returns v with no secret in any string that its encoding would show, the keys
// of maps included. Unlike masking the encoding, it leaves Go's numbers, field names and
// syntax alone. It changes nothing that v refers to, and v must hold no cycle.
func MaskValue[T any](v T) T {
	if len(spellings()) > 0 {
		maskInPlace(reflect.ValueOf(&v).Elem())
	}
	return v
}

// maskInPlace replaces whatever v refers to with a masked copy.
func maskInPlace(v reflect.Value) {
	if !v.CanSet() || v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(Mask(v.String()))
	case reflect.Struct:
		for i := range v.NumField() {
			maskInPlace(v.Field(i))
		}
	case reflect.Interface:
		if number, ok := v.Interface().(json.Number); ok && Mask(number.String()) != number.String() {
			v.Set(reflect.ValueOf(number.String())) // it will be no number
		}
		v.Set(maskedCopy(v.Elem()))
	case reflect.Pointer:
		v.Set(maskedCopy(v.Elem()).Addr())
	case reflect.Map:
		entries := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(maskedCopy(key), maskedCopy(value))
		}
		v.Set(entries)
	case reflect.Slice:
		if v.Type() == reflect.TypeFor[json.RawMessage]() {
			v.SetBytes(maskJSON(v.Bytes()))
			return
		}
		if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetBytes(MaskBytes(v.Bytes()))
			return
		}
		if item := reflect.Zero(v.Type().Elem()); item.CanInt() || item.CanFloat() {
			return
		}
		items := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range v.Len() {
			items.Index(i).Set(maskedCopy(v.Index(i)))
		}
		v.Set(items)
	}
}

func maskedCopy(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	maskInPlace(copied)
	return copied
}

// maskJSON keeps text valid, and returns it as it is if it holds no secret.
func maskJSON(text []byte) []byte {
	masked := MaskBytes(text)
	if bytes.Equal(masked, text) || json.Valid(masked) {
		return masked
	}
	// The secret is also a number, or a part of the syntax.
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return masked
	}
	masked, _ = json.Marshal(MaskValue(value)) // it came from JSON
	return masked
}

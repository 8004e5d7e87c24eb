package secret

import "reflect"

// MaskValue returns v with no secret in any string that its encoding would show, the keys
// of maps included. Unlike masking the encoding, it leaves numbers, field names and syntax
// alone. It changes nothing that v refers to, and v must hold no cycle.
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
		if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetBytes(MaskBytes(v.Bytes()))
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

package codec

import (
	"encoding/base64"
	"errors"
	"reflect"
	"strconv"
)

// Unmarshal stores the document data in the value that v points to.
func Unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return errors.New("JSON can be stored only through a pointer")
	}
	s := scanner{data: data}
	s.store(target.Elem(), planOf(target.Type()).elem)
	s.peek()
	if s.at < len(data) {
		s.fail("the end")
	}
	return s.err
}

func (s *scanner) store(v reflect.Value, p *plan) {
	c := s.peek()
	switch {
	case p.unmarshals:
		if raw := s.skip(); s.err == nil {
			s.check(v.Addr().Interface().(unmarshaler).UnmarshalJSON(raw), v)
		}
	case c == 'n' && s.literal("null"):
		if p.kind == reflect.Interface || p.elem != nil && p.kind != reflect.Array {
			v.SetZero()
		}
	case p.kind == reflect.String:
		v.SetString(string(s.text()))
	case p.kind == reflect.Struct && c == '{':
		for first := true; s.more(first, '}'); first = false {
			if f := p.find(s.key()); f != nil {
				s.store(v.FieldByIndex(f.index), f.plan)
			} else {
				s.skip()
			}
		}
	case p.kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		s.store(v.Elem(), p.elem)
	case p.kind == reflect.Slice && c == '[':
		s.storeList(v, p.elem)
	case p.kind == reflect.Slice && c == '"' && p.elem.kind == reflect.Uint8:
		b, err := base64.StdEncoding.AppendDecode([]byte{}, s.text())
		v.SetBytes(b)
		s.check(err, v)
	case p.kind == reflect.Map && c == '{' && v.Type().Key().Kind() == reflect.String:
		s.storeMap(v, p.elem)
	case p.kind == reflect.Bool:
		v.SetBool(s.boolean())
	case p.kind == reflect.Interface && v.Type() == anyType:
		s.storeAny(v, c)
	default:
		s.storeNumber(v)
	}
}

func (s *scanner) check(err error, v reflect.Value) {
	if err != nil {
		s.fail("a " + v.Type().String())
	}
}

func (s *scanner) storeList(v reflect.Value, elem *plan) {
	v.SetLen(0)
	for n := 0; s.more(n == 0, ']'); n++ {
		v.Grow(1)
		v.SetLen(n + 1)
		s.store(v.Index(n), elem)
	}
	if v.IsNil() {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
}

func (s *scanner) storeMap(v reflect.Value, elem *plan) {
	t := v.Type()
	if v.IsNil() {
		v.Set(reflect.MakeMap(t))
	}
	if t == stringMapType {
		m := v.Interface().(map[string]string)
		for first := true; s.more(first, '}'); first = false {
			key := string(s.key())
			s.peek()
			if s.literal("null") {
				m[key] = ""
			} else {
				m[key] = string(s.text())
			}
		}
		return
	}
	key, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	for first := true; s.more(first, '}'); first = false {
		key.SetString(string(s.key()))
		item.SetZero()
		s.store(item, elem)
		v.SetMapIndex(key, item)
	}
}

var anyType = reflect.TypeFor[any]()

func (s *scanner) storeAny(v reflect.Value, first byte) {
	t := reflect.TypeFor[float64]()
	switch first {
	case '{':
		t = reflect.TypeFor[map[string]any]()
	case '[':
		t = reflect.TypeFor[[]any]()
	case '"':
		t = reflect.TypeFor[string]()
	case 't', 'f':
		t = reflect.TypeFor[bool]()
	}
	item := reflect.New(t).Elem()
	s.store(item, planOf(t))
	v.Set(item)
}

func (s *scanner) storeNumber(v reflect.Value) {
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(s.number(), 10, v.Type().Bits())
		v.SetInt(n)
		s.check(err, v)
	case v.CanUint():
		n, err := strconv.ParseUint(s.number(), 10, v.Type().Bits())
		v.SetUint(n)
		s.check(err, v)
	case v.CanFloat():
		f, err := strconv.ParseFloat(s.number(), v.Type().Bits())
		v.SetFloat(f)
		s.check(err, v)
	default:
		s.fail("a " + v.Type().String())
	}
}

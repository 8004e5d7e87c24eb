package model

import (
	"encoding/json"
	"slices"
	"strings"
)

// extras gathers the fields of a chat message, or of a call, that Paddock has no use
// for. They go back to the server, which may need its reasoning or a signature.
// A nil extras has none.
type extras map[string]*extra

// extra is a field that may come in pieces: text, a list, or else an object.
type extra struct {
	text   *strings.Builder
	list   []*entry
	fields object
}

// entry is an element of a list. OpenRouter streams one as many, each with a piece of its text.
type entry struct {
	whole  json.RawMessage // if it is no object
	fields object
	texts  map[string]*strings.Builder
}

// take adds a piece of each field, and returns how many bytes that was.
func (x *extras) take(fields object) (size int) {
	for name, value := range fields {
		// Numbers and truths tell of the stream, and an empty list of nothing.
		if !strings.Contains(`"[{`, string(value[:1])) || string(value) == "[]" || len(*x) == maxParts {
			continue
		}
		if *x == nil {
			*x = extras{}
		}
		if (*x)[name] == nil {
			(*x)[name], size = &extra{}, size+len(name)
		}
		size += (*x)[name].take(value)
	}
	return size
}

func (e *extra) take(value json.RawMessage) (size int) {
	switch value[0] {
	case '"':
		if e.text == nil {
			e.text = &strings.Builder{}
		}
		size, _ = e.text.WriteString(stringOf(value))
		return size
	case '[':
		for _, element := range valueOf[[]json.RawMessage](value) {
			size += e.append(element)
		}
		return size
	}
	if e.fields == nil {
		e.fields = object{}
	}
	update(e.fields, objectOf(value))
	return len(value)
}

// append adds an element to the list, or to the last one if it goes on with that.
func (e *extra) append(element json.RawMessage) (size int) {
	fields := objectOf(element)
	if fields == nil {
		e.list = append(e.list, &entry{whole: element})
		return len(element)
	}
	if len(e.list) == 0 || !e.list[len(e.list)-1].goesOnIn(fields) {
		e.list, size = append(e.list, &entry{fields: object{}, texts: map[string]*strings.Builder{}}), len(element)
	}
	last := e.list[len(e.list)-1]
	for _, name := range []string{"text", "summary"} {
		if piece := fields[name]; len(piece) > 0 && piece[0] == '"' {
			if last.texts[name] == nil {
				last.texts[name] = &strings.Builder{}
			}
			last.texts[name].WriteString(stringOf(piece))
			size += len(piece)
			delete(fields, name)
		}
	}
	for name, value := range fields {
		size += max(0, len(value)-len(last.fields[name]))
	}
	update(last.fields, fields)
	return size
}

// goesOnIn reports whether the next element is more of this one: a text that is not yet signed.
func (e *entry) goesOnIn(next object) bool {
	differs := func(name string) bool {
		return isSet(next[name]) && isSet(e.fields[name]) && string(next[name]) != string(e.fields[name])
	}
	return len(e.texts) > 0 && stringOf(e.fields["signature"]) == "" &&
		!slices.ContainsFunc([]string{"type", "index", "id"}, differs)
}

// update sets fields, but never back to nothing.
func update(fields, newer object) {
	for name, value := range newer {
		if fields[name] == nil || isSet(value) && string(value) != `""` {
			fields[name] = value
		}
	}
}

// text returns a field's text, or that of its list's elements.
func (x extras) text(name string) string {
	e := x[name]
	if e == nil {
		return ""
	}
	if e.text != nil {
		return e.text.String()
	}
	var texts []string
	for _, element := range e.list {
		for _, name := range []string{"text", "summary"} {
			if text := element.texts[name]; text != nil && text.Len() > 0 {
				texts = append(texts, text.String())
			}
		}
	}
	return strings.Join(texts, "\n\n")
}

// echo returns the fields as a JSON object, or "" if there are none.
func (x extras) echo() string {
	if len(x) == 0 {
		return ""
	}
	fields := map[string]any{}
	for name, e := range x {
		fields[name] = e.value()
	}
	return strings.ToValidUTF8(encode(fields), "\uFFFD")
}

func (e *extra) value() any {
	switch {
	case e.text != nil:
		return e.text.String()
	case e.fields != nil:
		return e.fields
	}
	list := make([]any, len(e.list))
	for i, element := range e.list {
		list[i] = element.whole
		if element.whole != nil {
			continue
		}
		for name, text := range element.texts {
			element.fields[name] = []byte(encode(text.String()))
		}
		list[i] = element.fields
	}
	return list
}

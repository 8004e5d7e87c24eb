package modeltest

import (
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// content is a message's: a string, null or a list of blocks.
type content []block

// block has the fields of every protocol's blocks.
type block struct {
	Type, Text          string
	Thinking, Signature string
	ID, Name            string
	Input               json.RawMessage
	ToolUseID           string `json:"tool_use_id"`
	IsError             bool   `json:"is_error"`
	Content             content
	CacheControl        json.RawMessage `json:"cache_control"`
}

func (c *content) UnmarshalJSON(text []byte) error {
	if text[0] != '"' {
		return json.Unmarshal(text, (*[]block)(c))
	}
	*c = content{{Type: "text"}}
	return json.Unmarshal(text, &(*c)[0].Text)
}

func (c content) text() (text string) {
	for _, b := range c {
		text = join(text, b.Text)
	}
	return text
}

func (c content) images() (n int) {
	for _, b := range c {
		if b.Type == "image" || b.Type == "image_url" || b.Type == "input_image" {
			n++
		}
	}
	return n
}

func decode(body []byte, into any) error {
	if !utf8.Valid(body) {
		return errors.New("the request body is not valid UTF-8")
	}
	return json.Unmarshal(body, into)
}

func isObject(text []byte) bool { return json.Valid(text) && text[0] == '{' }

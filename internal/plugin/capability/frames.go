package capability

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// frameHeader returns what goes before a message of [abi.StreamFrames].
func frameHeader(size int64) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(size)) }

// frame makes each message of a stream one of [abi.StreamFrames], in both directions.
func (s *stream) frame() {
	if send := s.send; send != nil {
		s.send = func(p []byte, text bool) error { return send(append(frameHeader(int64(len(p))), p...), text) }
	}
	var body io.Reader
	source := s.source
	s.source = func() (_ io.Reader, err error) {
		if body == nil {
			if body, err = source(); err != nil {
				return nil, err
			}
			if !s.succeeded() { // a refusal is not framed
				return body, nil
			}
		}
		return readFrame(s.exchange.idle.Reader(body))
	}
}

func readFrame(r io.Reader) (io.Reader, error) {
	var header [5]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxMessage {
		return nil, abi.Errorf(abi.TooLarge, "a message is longer than the limit of %d MiB", maxMessage>>20)
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(r, message); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	return bytes.NewReader(message), nil
}

// wrap returns JSON that has p at the end of some keys. With none it returns p.
func wrap(p []byte, keys []string) []byte {
	if len(keys) == 0 {
		return p
	}
	var value any = p
	for _, key := range slices.Backward(keys) {
		value = map[string]any{key: value}
	}
	message, _ := json.Marshal(value) // it is plain data
	return message
}

// unwrap undoes wrap, for a message that has the keys.
func unwrap(message []byte, keys []string) (p []byte, ok bool) {
	var value any
	_ = json.Unmarshal(message, &value) // what is not JSON has none
	for _, key := range keys {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	encoded, ok := value.(string)
	p, err := base64.StdEncoding.DecodeString(encoded)
	return p, ok && err == nil
}

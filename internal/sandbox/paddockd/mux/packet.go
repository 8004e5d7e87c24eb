package mux

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// packet is a frame with its number, and the number of the last frame that its sender has had.
// With the number 0 it has no frame.
//
// It travels as its length in 4 bytes and then, sealed with AES-GCM: the two numbers in 8 bytes each,
// the call in 4, the kind in 1, and the payload. Numbers are big-endian.
type packet struct {
	number, acknowledges uint64
	frame
}

// KeySize is that of the key which the host gives a daemon as it starts.
const KeySize = 16

const headerSize = 8 + 8 + 4 + 1

var (
	errForged     = errors.New("a packet is damaged, or is not from the other side")
	errOutOfOrder = errors.New("a packet is out of order")
)

// codec seals one side's packets, and opens the other's.
type codec struct {
	aead cipher.AEAD
	// These keep a packet from passing for one that goes the other way.
	mine, theirs []byte
}

func newCodec(key []byte, isHost bool) (c codec, err error) {
	c.mine, c.theirs = []byte("daemon"), []byte("host")
	if isHost {
		c.mine, c.theirs = c.theirs, c.mine
	}
	block, err := aes.NewCipher(key)
	if err == nil {
		c.aead, err = cipher.NewGCMWithRandomNonce(block)
	}
	return c, err
}

func (c codec) append(to []byte, p packet) []byte {
	size := headerSize + len(p.payload) + c.aead.Overhead()
	to = binary.BigEndian.AppendUint32(slices.Grow(to, 4+size), uint32(size))
	plain := to[len(to):] // which is sealed in place
	plain = binary.BigEndian.AppendUint64(plain, p.number)
	plain = binary.BigEndian.AppendUint64(plain, p.acknowledges)
	plain = binary.BigEndian.AppendUint32(plain, p.call)
	plain = append(append(plain, byte(p.kind)), p.payload...)
	return c.aead.Seal(to, nil, plain, c.mine)
}

// read gives io.EOF only between packets.
func (c codec) read(r io.Reader) (packet, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return packet{}, err
	}
	size, least := binary.BigEndian.Uint32(length[:]), uint32(headerSize+c.aead.Overhead())
	if size < least || size > least+maxPayload {
		return packet{}, errForged
	}
	sealed := make([]byte, size)
	if _, err := io.ReadFull(r, sealed); err == io.EOF {
		return packet{}, io.ErrUnexpectedEOF
	} else if err != nil {
		return packet{}, err
	}
	plain, err := c.aead.Open(sealed[:0], nil, sealed, c.theirs)
	if err != nil {
		return packet{}, errForged
	}
	f := frame{binary.BigEndian.Uint32(plain[16:]), kind(plain[20]), plain[headerSize:]}
	return packet{binary.BigEndian.Uint64(plain), binary.BigEndian.Uint64(plain[8:]), f}, nil
}

package archive

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

const blockSize = 512

// Seal returns an archive with one more file at its end, and that file's name.
// Whoever finds it there has unpacked the whole, and runs it in sh.
//
// A directory that its owner cannot write in gets that mode only from that script.
// Tar would otherwise fail to fill it: busybox's always, and GNU's as a root that
// has no capabilities.
func Seal(packed abi.Data) (sealed abi.Data, name string, err error) {
	closed, end, err := scan(packed)
	if err != nil {
		return abi.Data{}, "", fmt.Errorf("read the archive: %w", err)
	}
	var parts []abi.Data
	var done int64
	for _, dir := range closed {
		block, err := blob.String(packed.Slice(dir.offset, dir.offset+blockSize))
		if err != nil {
			return abi.Data{}, "", err
		}
		parts = append(parts, packed.Slice(done, dir.offset), blob.FromBytes(withMode([]byte(block), 0o700)))
		done = dir.offset + blockSize
	}

	name = ".paddock-end-" + rand.Text()
	script := closingScript(closed)
	var last bytes.Buffer
	w := tar.NewWriter(&last)
	header := &tar.Header{Name: name, Mode: 0o600, Size: int64(len(script)), ModTime: time.Unix(1e9, 0)}
	if err := w.WriteHeader(header); err != nil {
		return abi.Data{}, "", err
	}
	_, err = w.Write(script)
	err = errors.Join(err, w.Close())
	return abi.Join(append(parts, packed.Slice(done, end), blob.FromBytes(last.Bytes()))...), name, err
}

// closingScript gives directories their modes, the deepest first. It passes over
// a name that leads through a link, since an archive may come from an agent.
func closingScript(closed []placed) []byte {
	script := []byte(`top=$(pwd -P)
close() (cd -P "./$2" 2>/dev/null && [ "$PWD" = "$top/$2" ] || exit 0; chmod "$1" .)
`)
	for _, dir := range slices.Backward(closed) {
		script = fmt.Appendf(script, "close %o %s || exit\n", dir.Mode&0o7777, abi.Quote(path.Clean(dir.Name)))
	}
	return script
}

// placed is an entry, with the offset of its header's last block.
type placed struct {
	*tar.Header
	offset int64
}

// scan returns the directories that their owner cannot write in, below the top,
// and the offset of the two empty blocks that end an archive.
func scan(packed abi.Data) (closed []placed, end int64, err error) {
	const trailer = 2 * blockSize
	source := blob.Open(packed)
	archive := tar.NewReader(source)
	for lastContent := int64(0); ; {
		header, err := archive.Next()
		at, _ := source.Seek(0, io.SeekCurrent) // it never fails
		switch {
		case err == io.EOF && at-trailer >= lastContent:
			return closed, at - trailer, nil
		case err == io.EOF:
			return nil, 0, io.ErrUnexpectedEOF
		case err != nil:
			return nil, 0, err
		}
		lastContent = at
		if header.Typeflag == tar.TypeReg {
			lastContent += header.Size
		}
		if header.Typeflag == tar.TypeDir && header.Mode&0o300 != 0o300 && path.Clean(header.Name) != "." {
			closed = append(closed, placed{header, at - blockSize})
		}
	}
}

// withMode changes a header's mode, and its checksum to match.
func withMode(block []byte, mode int) []byte {
	const modeField, sumField = 100, 148
	copy(block[modeField:], fmt.Sprintf("%07o\x00", mode))
	copy(block[sumField:], "        ")
	sum := 0
	for _, b := range block {
		sum += int(b)
	}
	copy(block[sumField:], fmt.Sprintf("%06o\x00", sum))
	return block
}

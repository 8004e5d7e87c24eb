package archive

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/blob"
)

// Seal returns an archive with one more file at its end, and that file's name.
// Whoever finds it there has unpacked the whole.
func Seal(packed abi.Data) (sealed abi.Data, name string, err error) {
	end, err := endOfEntries(packed)
	if err != nil {
		return abi.Data{}, "", fmt.Errorf("read the archive: %w", err)
	}
	name = ".paddock-end-" + rand.Text()
	var last bytes.Buffer
	w := tar.NewWriter(&last)
	header := &tar.Header{Name: name, Mode: 0o600, ModTime: time.Unix(1e9, 0), Format: tar.FormatGNU}
	err = errors.Join(w.WriteHeader(header), w.Close())
	return abi.Join(packed.Slice(0, end), blob.FromBytes(last.Bytes())), name, err
}

// endOfEntries returns the offset of the two empty blocks that end an archive.
func endOfEntries(packed abi.Data) (int64, error) {
	const trailer = 2 * 512
	source := blob.Open(packed)
	archive := tar.NewReader(source)
	for lastContent := int64(0); ; {
		header, err := archive.Next()
		at, _ := source.Seek(0, io.SeekCurrent) // it never fails
		switch {
		case err == io.EOF && at-trailer >= lastContent:
			return at - trailer, nil
		case err == io.EOF:
			return 0, io.ErrUnexpectedEOF
		case err != nil:
			return 0, err
		}
		if lastContent = at; header.Typeflag == tar.TypeReg {
			lastContent += header.Size
		}
	}
}

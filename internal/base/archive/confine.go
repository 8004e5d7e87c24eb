package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// Confine returns an archive that a sandbox made, less all that could reach
// outside the place where it is unpacked: special files, set-id bits, others'
// right to write, and links that lead out.
func Confine(packed abi.Data, maxBytes int64) (abi.Data, error) {
	var confined blob.Writer
	buffered := bufio.NewWriterSize(&confined, 64<<10)
	c := confiner{out: tar.NewWriter(buffered), files: map[string]bool{}, links: map[string]string{}}
	in := tar.NewReader(bufio.NewReaderSize(blob.Open(packed), 64<<10))
	for entries, size := 0, int64(0); ; entries++ {
		header, err := in.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return abi.Data{}, fmt.Errorf("read the sandbox's archive: %w", err)
		}
		if entries > MaxEntries || header.Size > maxBytes-size ||
			max(len(header.Name), len(header.Linkname)) > maxPath {
			return abi.Data{}, abi.Errorf(abi.TooLarge, "it is past the limits of %d entries, %d bytes and paths of %d",
				MaxEntries, maxBytes, maxPath)
		}
		size += max(header.Size, 0)
		if err := c.add(header, in); err != nil {
			return abi.Data{}, err
		}
	}
	err := errors.Join(c.addLinks(), c.out.Close(), buffered.Flush())
	return confined.Data(), err
}

type confiner struct {
	out   *tar.Writer
	files map[string]bool
	links map[string]string // symbolic ones, with what each holds
}

func (c *confiner) add(from *tar.Header, content io.Reader) error {
	// Names are kept, and must not hold on to the large records that they can be cut from.
	name := strings.Clone(path.Clean(from.Name))
	if name == "." || !filepath.IsLocal(name) {
		return nil
	}
	header := &tar.Header{
		Name: name, Typeflag: from.Typeflag, Mode: from.Mode&0o755 | 0o600, ModTime: from.ModTime,
		Format: tar.FormatGNU,
	}
	if header.Mode&0o100 == 0 {
		header.Mode &^= 0o111
	}
	switch from.Typeflag {
	case tar.TypeDir:
		header.Name, header.Mode = name+"/", 0o755
	case tar.TypeReg, tar.TypeGNUSparse:
		header.Typeflag, header.Size = tar.TypeReg, from.Size
		c.files[name] = true
	case tar.TypeLink:
		header.Linkname = path.Clean(from.Linkname)
		if !c.files[header.Linkname] {
			return nil
		}
	case tar.TypeSymlink:
		c.links[name] = strings.Clone(from.Linkname)
		return nil
	default:
		return nil
	}
	if err := c.out.WriteHeader(header); err != nil {
		return err
	}
	_, err := blob.Copy(c.out, content)
	return err
}

// addLinks comes last, so that nothing is written through a link.
func (c *confiner) addLinks() error {
	for _, name := range slices.Sorted(maps.Keys(c.links)) {
		if !c.staysInside(name) {
			continue
		}
		header := &tar.Header{
			Name: name, Typeflag: tar.TypeSymlink, Linkname: c.links[name], Mode: 0o777, Format: tar.FormatGNU,
		}
		if err := c.out.WriteHeader(header); err != nil {
			return err
		}
	}
	return nil
}

// staysInside follows a link as the kernel would, through the archive's other links.
func (c *confiner) staysInside(link string) bool {
	const maxHops = 40 // Linux's limit
	at, rest := ".", strings.Split(link, "/")
	for hops := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		target, isLink := c.links[next]
		switch {
		case next == "..":
			return false
		case !isLink:
			at = next
		case hops == 0 && next != link: // it lies under another, as in no real directory
			return false
		case hops == maxHops || target == "" || path.IsAbs(target):
			return false
		default:
			hops++
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return true
}

// HoldsOnly returns an error if an archive has anything but a regular file of a name.
func HoldsOnly(packed abi.Data, name string) error {
	return eachEntry(blob.Open(packed), func(header *tar.Header, _ io.Reader) error {
		if header.Name != name || header.Typeflag != tar.TypeReg {
			return abi.Errorf(abi.Denied, "the sandbox's archive has %.200q, which was not asked for", header.Name)
		}
		return nil
	})
}

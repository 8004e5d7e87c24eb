package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

// plainPath reports whether execd takes name as it is. It expands variables, cannot
// put a control character in a header, and needs a file to have a true size.
func plainPath(name string) bool {
	special := strings.HasPrefix(name, "/proc/") || strings.HasPrefix(name, "/sys/") || strings.HasPrefix(name, "/dev/")
	return !special && !strings.ContainsFunc(name, func(c rune) bool { return c == '$' || c < ' ' || c == 0x7f })
}

// Upload never has execd write a file in its place, since execd empties it first.
func (s *server) Upload(ctx context.Context, u abi.Upload) error {
	b, err := s.box(ctx, u.Handle)
	for files := u.Files; len(files) > 0 && err == nil; {
		small := slices.IndexFunc(files, func(f abi.File) bool { return f.Data.Len() > maxCopied })
		switch small {
		case -1:
			return shell.Upload(ctx, b.exec, files)
		case 0:
			err, files = b.move(ctx, files[0]), files[1:]
		default:
			err, files = shell.Upload(ctx, b.exec, files[:small]), files[small:]
		}
	}
	return err
}

// maxCopied is the largest file that travels as a command's stdin, which is one more copy.
const maxCopied = 1 << 20

// move uploads a file to /tmp, and moves it from there.
func (b *box) move(ctx context.Context, f abi.File) error {
	staged := "/tmp/." + randomName()
	err := b.post(ctx, staged, f.Data)
	if err == nil {
		err = shell.Replace(ctx, b.exec, f.Path, cmp.Or(f.Mode, 0o644), `mv -f `+staged+` "$new"`)
	}
	if err != nil {
		b.discard("", staged)
	}
	return err
}

// post has execd write a file, with a plain path, that only the default user can read.
func (b *box) post(ctx context.Context, name string, content abi.Data) error {
	boundary := randomName()
	opening := func(field string) string {
		return "--" + boundary + "\r\nContent-Disposition: form-data; name=\"" + field + "\"; filename=\"" +
			field + "\"\r\n\r\n"
	}
	req := b.execd.request("POST", "/files/upload", nil)
	req.Headers = append(req.Headers,
		abi.Header{Name: "Content-Type", Value: "multipart/form-data; boundary=" + boundary})
	// The mode is octal digits, as a decimal number.
	metadata := `{"path":` + guest.JSON(name).Text + `,"mode":600}` + "\r\n"
	req.Body = abi.Join(abi.Text(opening("metadata")+metadata+opening("file")), content,
		abi.Text("\r\n--"+boundary+"--\r\n"))
	_, err := b.send(ctx, req)
	return fileError(err)
}

// fileError reads the cause out of execd's message, which ends in the system's.
func fileError(err error) error {
	r := refused(err)
	ends := func(causes ...string) bool {
		return slices.ContainsFunc(causes, func(cause string) bool { return strings.HasSuffix(r.message, cause) })
	}
	code := abi.Internal
	switch {
	case r.code == "FILE_NOT_FOUND":
		code = abi.NotFound
	case r.code != "RUNTIME_ERROR":
		return err
	case ends("is a directory"):
		code = abi.IsDirectory
	case ends("permission denied", "operation not permitted", "read-only file system"):
		code = abi.Permission
	case ends("not a directory"):
		code = abi.NotFound
	}
	return abi.Errorf(code, "%s", r.message)
}

func (s *server) Download(ctx context.Context, d abi.Download) (abi.Data, error) {
	b, err := s.box(ctx, d.Handle)
	if err != nil {
		return abi.Data{}, err
	}
	if !plainPath(d.Path) {
		return shell.Download(ctx, b.exec, d)
	}
	// Execd would send a directory as an endless body, and hang on a pipe.
	info, err := b.stat(ctx, d.Path)
	switch {
	case errors.Is(err, abi.NotFound):
		return abi.Data{}, abi.Errorf(abi.NotFound, "%s: no such file", d.Path)
	case err != nil:
		return abi.Data{}, err
	case info.Type == abi.TypeDirectory:
		return abi.Data{}, abi.Errorf(abi.IsDirectory, "%s: is a directory", d.Path)
	case info.Type != abi.TypeFile || info.Size == 0:
		return shell.Download(ctx, b.exec, d)
	case info.Size > d.MaxBytes:
		return abi.Data{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", d.Path, d.MaxBytes)
	}
	// If it has grown past the limit meanwhile, the host sees that from the extra byte.
	return b.read(ctx, d.Path, 0, d.MaxBytes+1)
}

// stat does not follow a link.
func (b *box) stat(ctx context.Context, name string) (info abi.FileInfo, err error) {
	res, err := b.send(ctx, b.execd.request("GET", "/files/info?path="+escape(name), nil))
	if err != nil {
		return info, fileError(err)
	}
	var byPath map[string]abi.FileInfo
	err = guest.ReadJSON(ctx, res.Body, &byPath)
	return byPath[name], err
}

// read downloads the bytes of a file from one offset up to another, or to its end.
// A range, unlike a limit on the response, never makes the host hang up on execd.
func (b *box) read(ctx context.Context, name string, from, to int64) (abi.Data, error) {
	req := b.execd.request("GET", "/files/download?path="+escape(name), nil)
	req.Headers = append(req.Headers,
		abi.Header{Name: "Range", Value: "bytes=" + strconv.FormatInt(from, 10) + "-" + strconv.FormatInt(to-1, 10)})
	req.MaxBytes = to - from + 64<<10 // with room for an error
	res, err := b.send(ctx, req)
	if err != nil {
		return abi.Data{}, fileError(err)
	}
	if res.Status != 206 {
		return res.Body.Slice(from, to), nil
	}
	return res.Body.Slice(0, to-from), nil
}

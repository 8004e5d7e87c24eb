package main

import (
	"context"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// post has execd write a file that only the default user can read.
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

// fileError does not take execd's refusal for an outage.
func fileError(err error) error {
	switch r := refused(err); r.code {
	case "FILE_NOT_FOUND":
		return abi.Errorf(abi.NotFound, "%s", r.message)
	case "RUNTIME_ERROR":
		return abi.Errorf(abi.Internal, "%s", r.message)
	}
	return err
}

// read downloads the start of a file. A range, unlike a limit on the response, never makes the host
// hang up on execd.
func (b *box) read(ctx context.Context, name string, size int64) (abi.Data, error) {
	req := b.execd.request("GET", "/files/download?path="+escape(name), nil)
	req.Headers = append(req.Headers, abi.Header{Name: "Range", Value: "bytes=0-" + strconv.FormatInt(size-1, 10)})
	req.MaxBytes = size + 64<<10 // with room for an error
	res, err := b.send(ctx, req)
	return res.Body.Slice(0, size), fileError(err)
}

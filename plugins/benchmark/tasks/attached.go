package main

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

// attach makes each of the row's attachments one of its files, under its own name.
func (q *question) attach() {
	for _, item := range q.Items("attachments") {
		from, _ := item.Inline()
		name := path.Base(strings.TrimSpace(from))
		if slices.Contains(q.attached, name) {
			q.Problemf("attachments: two are named %.80q", name)
		}
		q.Texts["files."+name] = guest.JSON(map[string]string{"from": strings.TrimSpace(from)})
		q.Nested, q.attached = append(q.Nested, "files."+name), append(q.attached, name)
	}
}

const maxImage = 20 << 20

func takeImages(ctx context.Context, r *dataset.Row, task *abi.Task) (images []abi.Part) {
	for _, item := range r.Items("images") {
		content, err := imageIn(ctx, r, task, item)
		if !r.Check("images", err) {
			continue
		}
		kind, err := mediaType(ctx, content)
		if r.Check("images", err) && (kind == "" || content.Len() > maxImage) {
			r.Problemf("images: one is not a PNG, JPEG, GIF or WebP of at most %d MiB", maxImage>>20)
		}
		images = append(images, abi.Part{Type: abi.PartImage, MediaType: kind, Data: content})
	}
	return images
}

// imageIn returns the content of an image that is given as itself, as a data: address, or by a path.
func imageIn(ctx context.Context, r *dataset.Row, task *abi.Task, item abi.Data) (abi.Data, error) {
	if kind, err := mediaType(ctx, item); kind != "" || err != nil {
		return item, err
	}
	start, err := guest.Read(ctx, item.Slice(0, 1024))
	if err != nil {
		return item, err
	}
	if header, _, ok := strings.Cut(start, ";base64,"); ok && strings.HasPrefix(header, "data:") {
		return guest.DecodeBase64(ctx, item.Slice(int64(len(header+";base64,")), item.Len()))
	}
	name := strings.TrimSpace(start)
	if item.Len() > 1024 || path.IsAbs(name) || climbs(name) || strings.Contains(name, "://") {
		return item, abi.Errorf(abi.Invalid,
			"%.60q is not an image, a data: address, or a relative path with no .., beside the file of tasks", name)
	}
	content, err := guest.ReadFile(ctx, path.Join(path.Dir(r.Path), name), maxImage)
	if err != nil {
		return item, err
	}
	digest, err := guest.SHA256(ctx, content)
	task.Digest += "-" + digest[:min(len(digest), 16)]
	return content, err
}

// mediaType returns that of an image which models take, or "".
func mediaType(ctx context.Context, content abi.Data) (string, error) {
	start, err := guest.Read(ctx, content.Slice(0, 12))
	for magic, kind := range map[string]string{"\x89PNG": "png", "\xff\xd8\xff": "jpeg", "GIF8": "gif"} {
		if strings.HasPrefix(start, magic) {
			return "image/" + kind, err
		}
	}
	if strings.HasPrefix(start, "RIFF") && strings.HasSuffix(start, "WEBP") {
		return "image/webp", err
	}
	return "", err
}

package tools

import (
	"context"
	"encoding/binary"
	"fmt"
	"image"
	_ "image/gif" // the formats that model services take
	_ "image/jpeg"
	_ "image/png"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Limits on an image.
const (
	maxImage  = 512_000
	maxSide   = 8000
	maxPixels = 16 << 20
)

// decoding lets one image be decoded at a time: a small file can take 128 MiB,
// and a thousand agents can read one at once.
var decoding sync.Mutex

func namesImage(name string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp"}, strings.ToLower(path.Ext(name)))
}

func readImage(ctx context.Context, box *sandbox.Box, name string) (reply, error) {
	file := fileAt(name)
	content, err := file.read(ctx, box, maxImage,
		fmt.Sprintf("an image can have at most %d bytes; make a smaller copy", maxImage))
	if err != nil || content == "" {
		return reply{text: emptyNote}, err
	}
	format, err := imageFormat(content)
	if err != nil {
		return reply{}, file.fail("cannot be shown as an image: " + err.Error())
	}
	return reply{
		text:   fmt.Sprintf("The image %s (%d bytes) follows.", name, len(content)),
		images: []abi.Part{{Type: abi.PartImage, MediaType: "image/" + format, Data: blob.FromString(content)}},
	}, nil
}

// imageFormat goes by the content, and checks it: a service that is sent a
// broken or mislabelled image refuses that turn and every one after it.
func imageFormat(content string) (string, error) {
	if len(content) > 20 && content[:4] == "RIFF" && content[8:15] == "WEBPVP8" {
		// The standard library has no WebP decoder, so only the length is checked.
		if int64(binary.LittleEndian.Uint32([]byte(content[4:8])))+8 != int64(len(content)) {
			return "", mistake("it is incomplete")
		}
		return "webp", nil
	}
	c, format, err := image.DecodeConfig(strings.NewReader(content))
	if err != nil {
		return "", err
	}
	if min(c.Width, c.Height) == 0 || max(c.Width, c.Height) > maxSide || c.Width*c.Height > maxPixels {
		return "", mistakef("it is %d by %d pixels; the limits are %d a side and %d in all",
			c.Width, c.Height, maxSide, maxPixels)
	}
	decoding.Lock()
	defer decoding.Unlock()
	_, _, err = image.Decode(strings.NewReader(content))
	return format, err
}

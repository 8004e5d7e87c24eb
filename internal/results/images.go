package results

import (
	"fmt"
	"maps"
	"slices"
)

// Image is an image that a trial used: a sandbox's, or the base of a built one.
type Image struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// Built says that it was built from the task's own files. Two builds of the same
	// files seldom have one digest, so only their bases are compared.
	Built bool `json:"built,omitempty"`
}

// Pins holds the digest that each image's name stands for in a run.
type Pins map[string]string

// Add notes images. It returns the first whose name stands for another digest, if any.
func (p Pins) Add(images ...Image) (moved Image, ok bool) {
	for _, image := range images {
		switch pinned := p[image.Name]; {
		case image.Built:
		case pinned == "":
			p[image.Name] = image.Digest
		case pinned != image.Digest:
			return image, false
		}
	}
	return Image{}, true
}

// Pins returns those of the scores that stand, but for the trials that except, if it is not nil, picks out.
func (r *Records) Pins(except func(taskID string, attempt int) bool) (Pins, error) {
	pins := Pins{}
	err := r.Each(func(t *Trial, stands bool) error {
		if stands && t.Score != nil && (except == nil || !except(t.TaskID, t.Attempt)) {
			pins.Add(t.Images...)
		}
		return nil
	})
	return pins, err
}

// mixedImages lists the names that stood for one image in one shard, and for another in the next.
func (s Shards) mixedImages() (lines []string, err error) {
	all := Pins{}
	for _, r := range s {
		pins, err := r.Pins(nil)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(pins)) {
			if _, ok := all.Add(Image{Name: name, Digest: pins[name]}); !ok {
				lines = append(lines, fmt.Sprintf("the image %s is %s in %s, but %s in another shard",
					name, pins[name], r.Path, all[name]))
			}
		}
	}
	return lines, nil
}

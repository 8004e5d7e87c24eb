package store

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

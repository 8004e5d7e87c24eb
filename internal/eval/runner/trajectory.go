package runner

import (
	"hash/maphash"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/model/atif"
)

// trajectory records each thing once, though the host hears of some twice: a
// prompt, a tool's result and an answer also pass through the conversation.
type trajectory struct {
	atif.Writer
	// prompt waits to be recorded, in case the Harness words it otherwise.
	prompt *atif.Entry
	// observed are the calls whose results have been recorded since the model spoke.
	observed []string
	// lastSaid is a digest of the model's last words.
	lastSaid uint64
}

type trialFiles struct{ *files }

func (f trialFiles) Create(name string) (*os.File, error) { return f.create(name) }

// add records messages, and before them the prompt unless they begin with one.
func (j *trajectory) add(entries ...atif.Entry) {
	for _, e := range entries {
		if e.From == abi.FromUser && e.Text().Len() > 0 {
			j.prompt = nil
		} else if e.From != abi.FromSystem {
			j.settle()
		}
		if e.From == abi.FromAssistant {
			j.observed, j.lastSaid = j.observed[:0], digest(e.Text())
		}
		hadParts, repeated := len(e.Parts) > 0, false
		e.Parts = slices.DeleteFunc(slices.Clone(e.Parts), func(p abi.Part) bool {
			if p.Type != abi.PartImage { // which goes with the part before it
				repeated = p.Type == abi.PartToolResult && slices.Contains(j.observed, p.ID)
			}
			return repeated
		})
		if len(e.Parts) > 0 || !hadParts {
			j.Add(e)
		}
	}
}

func (j *trajectory) settle() {
	if j.prompt != nil {
		j.Add(*j.prompt)
		j.prompt = nil
	}
}

func (j *trajectory) observe(result abi.Message) {
	const remembered = 1024 // as many as one reply can ask for
	j.settle()
	j.Add(atif.Entry{Message: result})
	for _, p := range result.Parts {
		if p.Type == abi.PartToolResult && len(j.observed) < remembered {
			j.observed = append(j.observed, p.ID)
		}
	}
}

// answer records a step's end, unless the model has just said that.
func (j *trajectory) answer(said abi.Message) {
	j.settle()
	hasWords := slices.ContainsFunc(said.Parts, func(p abi.Part) bool { return p.Data.Len() > 0 })
	if hasWords && !j.hasJustSaid(said.Text()) {
		j.Add(atif.Entry{Message: said, Time: time.Now()})
	}
	j.lastSaid = 0
}

func (j *trajectory) hasJustSaid(text abi.Data) bool {
	return j.lastSaid != 0 && j.lastSaid == digest(text)
}

var digestSeed = maphash.MakeSeed()

func digest(text abi.Data) uint64 {
	start, _ := blob.String(text.Slice(0, 1<<20)) // at worst, an answer is recorded twice
	return maphash.String(digestSeed, strings.TrimSpace(start))
}

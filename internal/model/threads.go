package model

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// Threads sorts one program's requests into conversations. The zero Threads is ready for concurrent use.
//
// Each request repeats its history, but programs edit that as they go: they move cache marks, drop reasoning and
// clear old results. So a request continues a thread if two of three things agree: how it opens, how many
// replies it holds, and the last of those.
type Threads struct {
	mu     sync.Mutex
	recent []*Thread // the latest last
	count  int
}

// maxThreads are remembered. A request that continues an older one begins another.
const maxThreads = 256

// Thread is one conversation of a program's.
type Thread struct {
	// Number counts from 1.
	Number int

	shape
	// told is how many of the items after the last reply have been given as news.
	told  int
	busy  bool
	meter meter
}

// shape tells a history from others.
type shape struct {
	opening, last uint64
	replies       int
}

func (s shape) likeness(other shape) (agreed int) {
	for _, agrees := range []bool{
		s.opening == other.opening, s.replies == other.replies, s.last != 0 && s.last == other.last,
	} {
		if agrees {
			agreed++
		}
	}
	return agreed
}

// News is what a request adds to its thread.
type News struct {
	Thread *Thread
	// Copied is the history with which a new thread begins, up to its last reply. Messages follow.
	Copied, Messages []abi.Message
}

// Take finds a request's thread, or begins one. It is taken until [Threads.Release].
func (t *Threads) Take(c *Call) News {
	items := c.items()
	s, rest := shapeOf(items)
	isStored, text := c.isStored(), int64(0)
	for i := range items {
		text += items[i].size()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	var found *Thread
	best := 1
	for _, thread := range slices.Backward(t.recent) {
		likeness := thread.likeness(s)
		if isStored {
			likeness = 2
		}
		if !thread.busy && likeness > best {
			found, best = thread, likeness
		}
	}
	var news News
	if found == nil {
		t.count++
		found, news.Copied = &Thread{Number: t.count}, joinItems(items[:rest])
	} else if isStored {
		s, items = found.shape, slices.DeleteFunc(items, func(it item) bool { return it.from() == abi.FromSystem })
		rest = 0
	}
	news.Thread, news.Messages = found, joinItems(items[min(rest+found.told, len(items)):])
	found.shape, found.told, found.busy = s, len(items)-rest, true
	found.meter.text = text
	t.recent = append(slices.DeleteFunc(t.recent, func(other *Thread) bool { return other == found }), found)
	t.recent = t.recent[max(0, len(t.recent)-maxThreads):]
	return news
}

// Release frees a thread, which has had a reply unless that is nil.
func (t *Threads) Release(thread *Thread, reply *abi.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if thread.busy = false; reply != nil {
		thread.replies, thread.last, thread.told = thread.replies+1, digest(*reply), 0
	}
}

// shapeOf also returns the index of the first item after the last reply.
func shapeOf(items []item) (s shape, rest int) {
	opening, last := len(items), 0
	for i := range items {
		if items[i].from() != abi.FromAssistant {
			continue
		}
		if i == 0 || rest < i {
			s.replies, opening, last = s.replies+1, min(opening, i), i
		}
		rest = i + 1
	}
	// A system prompt may have the time in it.
	s.opening = digest(
		slices.DeleteFunc(joinItems(items[:opening]), func(m abi.Message) bool { return m.From == abi.FromSystem })...)
	if rest > 0 {
		s.last = digest(joinItems(items[last:rest])...)
	}
	return s, rest
}

var digestSeed = maphash.MakeSeed()

// digest is of the ids of some messages' calls or, if there are none, of their text.
func digest(messages ...abi.Message) uint64 {
	var ids, texts []string
	for _, m := range messages {
		for _, p := range m.Parts {
			if p.Type == abi.PartToolCall {
				ids = append(ids, p.ID)
			}
		}
		text, _ := blob.String(m.Text()) // it is in memory
		texts = append(texts, strings.TrimSpace(text))
	}
	if ids != nil {
		texts = ids
	}
	return maphash.String(digestSeed, strings.Join(texts, "\x00"))
}

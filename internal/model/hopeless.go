package model

import (
	"cmp"
	"context"
	"crypto/rand"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
)

// Some set-ups leave no trial a chance, and the server says nothing of it. To stop
// a sound run would be as bad, so a sign of one is only a suspicion. It is put to
// the test with a control: one more request, made so that its reply settles the matter.

const (
	// strikes is how many trials must go wrong in one way to raise a suspicion.
	strikes = 3
	// maxUnfit is how many must be too large, with none that fits.
	maxUnfit = 8

	// padTokens is the length of the padding that a control carries.
	padTokens = 600
	// Text of any kind seldom has more bytes to a token than sparse, or fewer than dense.
	sparse, dense = 8, 2

	toolsRemedy = "serve a model whose chat template has tools: llama.cpp needs --jinja, and perhaps " +
		"--chat-template-file; " +
		"vLLM needs --enable-auto-tool-choice and --tool-call-parser; SGLang needs --tool-call-parser"
)

var padding = strings.Repeat(" the", padTokens)

// Absent reports whether a request was given up because nothing listens at the
// address, where nothing has answered so far.
func (c *Client) Absent() bool { return c.seen.absent.Load() }

// Lost notes a trial that the server's failures have ended, after all its retries.
// It returns an error if the server is down, and not just unable to answer that task.
func (c *Client) Lost(ctx context.Context) error {
	if c.seen.lost.Add(1) < strikes {
		return nil
	}
	if err := c.seen.checking.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.seen.checking.Release(1)
	if down := c.seen.down.Load(); down != nil {
		return *down
	}
	if c.seen.hopeless != nil || c.seen.lost.Load() < strikes {
		return c.seen.hopeless
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := c.attempt(ctx, c.capped(c.control("Say OK.")), nil)
	if err == nil || c.classify(err, first).code != abi.ModelUnavailable || c.seen.lost.Load() < strikes {
		c.seen.lost.Store(0)
		return nil
	}
	err = c.errorf(abi.ModelUnavailable,
		"it has failed %d trials in a row, and a request of two words: %s (see that the server is up)",
		strikes, brief(err.Error()))
	c.seen.down.Store(&err)
	return err
}

// Unfit notes a trial that was too large for the server, and reports whether every one has been.
func (c *Client) Unfit(ctx context.Context) (all bool) {
	// A refusal comes back sooner than a reply does.
	return c.seen.unfit.Add(1) >= maxUnfit && c.seen.awaitOthers(ctx, c.proven.Load)
}

// control returns a request of one message.
func (c *Client) control(prompt string, tools ...abi.Tool) body {
	v := c.Converse(tools)
	v.toCache = false
	_ = v.Add([]abi.Message{abi.Say(abi.FromUser, abi.Text(prompt))}) // it is short, and in memory
	return v.request()
}

// capped returns a request that asks for next to no output.
func (c *Client) capped(request body) body {
	fields := c.fields()
	fields[c.capName(fields)] = []byte("16")
	request.pieces[0] = strings.TrimSuffix(encode(fields), "}")
	return request
}

// inspection is a look at one reply for signs of a hopeless set-up.
type inspection struct {
	*Conversation
	reply *Reply
	// counted is the server's count of the input, and timed as in [draft].
	counted int64
	timed   bool
	// padded returns the request again, capped, with a message ahead of the user's first.
	padded func(pad string) body
}

// inspect returns an error if a reply, and a control, show that no trial has a
// chance. It adds what controls use to the reply's usage, and keeps them off the clock.
func (v *Conversation) inspect(
	ctx context.Context, clock *stopwatch.Watch, d draft, reply *Reply, padded func(pad string) body,
) error {
	i, seen := inspection{v, reply, d.counted, d.timed, padded}, &v.client.seen
	if slices.ContainsFunc(d.parts, func(p part) bool { return p.kind == abi.PartToolCall }) {
		seen.called.Store(true)
	}
	toolless := len(v.toolNames) > 0 && !seen.called.Load()
	asText, dropped, cut := toolless && reply.CallAsText, toolless && !reply.CallAsText &&
		i.seemsToolless(), i.seemsCut()
	v.meter.note(d.counted)
	if !asText && !dropped && !cut {
		return nil
	}

	defer clock.Pause(0)()
	if asText {
		// Rather than be graded, the trial waits for what those beside it will show.
		seen.asText.Add(1)
		seen.awaitOthers(ctx, func() bool { return seen.called.Load() || seen.asText.Load() >= strikes })
	}
	if err := seen.checking.Acquire(ctx, 1); err != nil {
		return err
	}
	defer seen.checking.Release(1)
	if seen.hopeless == nil && asText && seen.asText.Load() >= strikes && !seen.called.Load() {
		seen.hopeless = i.checkParser(ctx)
	}
	if seen.hopeless == nil && dropped && !seen.toolsArrive {
		seen.hopeless = i.checkTools(ctx)
	}
	if seen.hopeless == nil && cut && v.meter.text > seen.uncut {
		seen.hopeless = i.checkWindow(ctx)
	}
	return seen.hopeless
}

// send makes a control's request. One that is refused has shown nothing, and gives an empty draft.
func (i inspection) send(ctx context.Context, request body) (d draft, settled bool) {
	d, err := i.client.exchange(ctx, request, first, nil)
	i.reply.Usage = Add(i.reply.Usage, d.usage)
	if err != nil {
		return draft{}, ctx.Err() == nil && abi.AsError(err).Code != abi.ModelUnavailable
	}
	return d, true
}

// checkParser asks for the simplest of calls.
func (i inspection) checkParser(ctx context.Context) error {
	d, _ := i.send(ctx,
		i.client.control("Call the tool ping.", abi.Tool{Name: "ping", Description: "Takes no arguments."}))
	if slices.ContainsFunc(d.parts, func(p part) bool { return p.kind == abi.PartToolCall }) {
		i.client.seen.called.Store(true)
	}
	if d.parts == nil || i.client.seen.called.Load() {
		return nil
	}
	return i.client.errorf(abi.BadSettings,
		"every tool call so far has come as text, so the server has no parser for this model's calls "+
			"(%s. Then use --rerun for any task that is flagged %s)", toolsRemedy, FlagCallAsText)
}

// seemsToolless reports whether the count of the input is that of the messages alone,
// or the messages are so long that the tools would not show in it.
func (i inspection) seemsToolless() bool {
	m := i.meter
	return i.counted > m.text/sparse &&
		(i.counted < m.text/4+m.tools/sparse || m.text > m.tools && m.tools > 4*padTokens)
}

// checkTools sends two words and a long tool. Its name is new, so that no cache has it.
func (i inspection) checkTools(ctx context.Context) error {
	d, settled := i.send(ctx,
		i.client.capped(i.client.control("Say OK.", abi.Tool{Name: "t" + rand.Text()[:8], Description: padding})))
	// A stand-in for a server gives every request the same count.
	if isReal := d.counted > 0 && (d.counted != i.counted || i.timed); !isReal || d.counted > padTokens*3/4 {
		i.client.seen.toolsArrive = settled
		return nil
	}
	return i.client.errorf(abi.BadSettings, "the tools never reach the model: the server counted %d tokens of input "+
		"for a request with %d bytes of them (%s)",
		i.counted, i.meter.tools, toolsRemedy)
}

// seemsCut reports whether the count of the input has stopped growing with the
// conversation, or looks more like the size of a window than that of the request.
func (i inspection) seemsCut() bool {
	const smallest = 2040 // of the windows that servers have by default
	m := i.meter
	window := int64(1) << max(bits.Len64(uint64(i.counted+1))-1, 0)
	switch {
	case i.counted == 0, i.counted > (m.tools+m.text)/dense+padTokens:
		return false
	case i.counted >= smallest && (i.counted-window <= 4 || i.counted < m.text/sparse):
		return true
	}
	return m.isReal && i.counted != m.first && i.counted-m.last <= (m.text-m.lastText)/(2*sparse)
}

// checkWindow sends the conversation again, behind a long message. A server that keeps to the newest drops that.
func (i inspection) checkWindow(ctx context.Context) error {
	pad := i.client.protocol.encode(message{abi.FromUser, []part{{kind: abi.PartText, text: padding}}})
	d, settled := i.send(ctx, i.padded(encode(pad[0])))
	if d.counted > 0 && d.counted < i.counted+padTokens/4 {
		return i.client.errorf(abi.BadSettings,
			"the server drops what does not fit its window, and does not say so: it counted %d tokens of input "+
				"for a conversation of %d bytes, and %d for a longer one (give it a larger window: for Ollama, set "+
				"OLLAMA_CONTEXT_LENGTH)",
			i.counted, i.meter.tools+i.meter.text, d.counted)
	}
	if settled {
		i.client.seen.uncut = i.meter.text + i.meter.text/4
	}
	return nil
}

func (v *Conversation) padded(pad string) body {
	longer := *v
	longer.messages = slices.Insert(slices.Clone(v.messages), v.head, ","+pad)
	return v.client.capped(longer.request())
}

// meter sets a conversation's size beside the server's counts of it.
type meter struct {
	// tools and text are in bytes. The text leaves out reasoning, which templates drop, and images.
	tools, text int64
	// first and last are the counts of those requests, and lastText the text of the last.
	first, last, lastText int64
	// isReal says that the first count suits its request.
	isReal bool
}

func (m *meter) add(said message) {
	for _, p := range said.parts {
		if p.kind != abi.PartReasoning && p.kind != abi.PartImage {
			m.text += int64(len(p.text))
		}
	}
}

func (m *meter) note(counted int64) {
	if counted == 0 {
		return
	}
	if m.first == 0 {
		m.isReal = counted > (m.tools+m.text)/sparse
	}
	m.first, m.last, m.lastText = cmp.Or(m.first, counted), counted, m.text
}

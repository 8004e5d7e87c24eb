package runner

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/model/atif"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
)

// Flags of a trial that used a model.
const (
	flagUsageEstimated = "usage_estimated" // the server gave no count for some tokens
	flagImageRefused   = "image_refused"   // the model would not take an image that a tool returned
)

// What one call into a plugin may hold.
const (
	maxConversations     = 1024
	maxConversationBytes = 256 << 20
)

// transcript serves a try's model requests, and records its trajectory and usage.
type transcript struct {
	// keepsShell says that the Harness has asked for that, which changes the tools.
	keepsShell atomic.Bool

	// relay is nil until a Harness has asked for the endpoint.
	relay atomic.Pointer[relay]

	try *try

	mu    sync.Mutex
	agent trajectory
	judge *trajectory
	// spent is the agent's, with a turn counted from when it is asked for.
	spent spent
	used  results.Usage
	// turn is the Harness's call that is at work on a step, if one is, and asides counts the trajectory's other files.
	turn   *modelCall
	asides int
}

func newTranscript(y *try) *transcript {
	t := &transcript{try: y}
	y.record.AnsweredBy = nil // an earlier try has no part in the score
	t.agent.Writer = y.newTrajectory(results.FileTrajectory, y.job.Harness, y.job.Models.Agent)
	return t
}

func (y *try) newTrajectory(name string, by *plugin.Running, client *model.Client) atif.Writer {
	agent := atif.Agent{Name: by.ID, Version: by.Version}
	if client != nil {
		agent.Model = client.Model
	}
	return atif.Writer{
		Files: trialFiles{&y.files}, Name: name, SessionID: y.run.Dir.Run.ID, TaskID: y.task.ID,
		Attempt: y.trial.attempt, Agent: agent,
	}
}

// modelCall serves the model requests of one call into a plugin.
type modelCall struct {
	try        *try
	transcript *transcript
	plugin     *plugin.Running
	phase      string
	clock      *stopwatch.Watch
	// These are guarded by the transcript's lock.
	conversations map[[2]string]*conversation // by role and name
	bytes         int64
	// answered says that the agent has had a reply in this call.
	answered bool
	// In a turn, ctx lasts as long as that, stop ends it early, and relayed is set by its program's first request.
	ctx     context.Context
	stop    context.CancelCauseFunc
	relayed *relayed
}

type conversation struct {
	*model.Conversation
	busy bool
}

// handle adds the model requests that p may make in one call. It returns nil if there are none.
func (t *transcript) handle(m wire.Mux, p *plugin.Running) *modelCall {
	if !p.Asks(abi.CapModel) {
		return nil
	}
	c := &modelCall{
		try: t.try, transcript: t, plugin: p, phase: t.try.remaining[0].phase, clock: t.try.clock,
		conversations: map[[2]string]*conversation{},
	}
	wire.Handle(m, abi.RequestModelSend, c.send)
	if p == t.try.job.Harness && p.Server.Grant.HasRole(abi.RoleAgent) {
		wire.Handle(m, abi.RequestModelEndpoint, c.endpoint)
		wire.Do(m, abi.RequestModelReport, c.report)
		wire.Handle(m, abi.RequestModelRelayed, c.summarize)
	}
	return c
}

func (c *modelCall) client(role string) (*model.Client, error) {
	client, how := c.try.job.Models.Agent, "as the MODEL argument, or as model in a launch file"
	if role == abi.RoleJudge {
		client, how = c.try.job.Models.Judge, "with --judge-model, or as judge in a launch file"
	}
	switch {
	case !c.plugin.Server.Grant.HasRole(role) || role != abi.RoleAgent && role != abi.RoleJudge:
		return nil, abi.Errorf(abi.Denied, "the %s was not granted the model of the role %.40q", c.plugin, role)
	case client == nil:
		return nil, abi.Errorf(abi.BadSettings, "the %s needs a model; name one %s", c.plugin, how)
	// A judge goes on, or work that has been paid for would be lost.
	case role == abi.RoleAgent && c.try.job.Models.cut():
		c.try.fail(c.phase, errUnfinished)
		return nil, abi.Errorf(abi.Canceled, "%v", errUnfinished)
	}
	return client, nil
}

func (c *modelCall) send(ctx context.Context, req abi.ModelSend) (abi.ModelReply, error) {
	req.Role = cmp.Or(req.Role, abi.RoleAgent)
	client, err := c.client(req.Role)
	if hasCode(err, abi.BadSettings) {
		c.try.fail(c.phase, err)
	}
	if err != nil {
		return abi.ModelReply{}, err
	}
	v, err := c.begin(client, req)
	if err != nil {
		return abi.ModelReply{}, err
	}
	reply, err := v.Ask(ctx, c.clock)
	late := err == nil && c.clock.IsOver()
	if late { // the plugin may not have been told yet, and must not answer with this
		err = context.Canceled
	}
	c.transcript.mu.Lock()
	v.busy = false
	c.finish(c.trajectoryOf(req.Role), client, req, reply, err)
	c.transcript.mu.Unlock()

	switch {
	case err == nil && reply.Refused && req.Role == abi.RoleJudge: // which says nothing of the agent's work
		err = abi.Errorf(abi.VerifierFailed, "the judge %s refused to answer, or its vendor's filter did", client.Model)
		c.try.fail(c.phase, err)
	case err == nil, late, ctx.Err() != nil:
	case client.Absent():
		c.try.trial.stop(err)
	case req.Role == abi.RoleAgent && hasCode(err, abi.ContextOverflow): // the agent's own doing
	case c.phase == results.PhaseVerify && !blame.IsFatal(err) && !blame.IsTransient(err):
		c.try.fail(c.phase, abi.Errorf(abi.VerifierFailed, "%v", err))
	default:
		c.try.fail(c.phase, err)
	}
	return reply.ModelReply, err
}

// checkLimits refuses the agent another turn past a limit of the trial's. It needs the transcript's lock.
func (c *modelCall) checkLimits() error {
	limit := c.transcript.spent.reached(c.try.job.Models.Limits)
	if limit == "" {
		return nil
	}
	c.try.flag(abi.FlagLimitReached)
	return abi.Errorf(abi.LimitReached, "the trial's limit of %s is reached", limit)
}

// begin adds a request's messages to its conversation and to the trajectory, and
// takes the conversation for one turn.
func (c *modelCall) begin(client *model.Client, req abi.ModelSend) (*conversation, error) {
	c.transcript.mu.Lock()
	defer c.transcript.mu.Unlock()
	key := [2]string{req.Role, req.Conversation}
	v := c.conversations[key]
	if req.Role == abi.RoleAgent {
		if err := c.checkLimits(); err != nil {
			return nil, err
		}
	}
	switch {
	case v != nil && v.busy:
		return nil, abi.Errorf(abi.Invalid, "the conversation %.40q is waiting for a reply", req.Conversation)
	case c.bytes > maxConversationBytes, v == nil && len(c.conversations) == maxConversations:
		return nil, abi.Errorf(abi.TooLarge, "one call can hold %d conversations of %d MiB in all",
			maxConversations, maxConversationBytes>>20)
	}
	j, before := c.trajectoryOf(req.Role), int64(0)
	if v == nil {
		offered, err := describeTools(req.Tools, c.transcript.keepsShell.Load())
		if err != nil {
			return nil, err
		}
		j.SetTools(offered)
		v = &conversation{Conversation: client.Converse(offered)}
		v.Derived = c.answered
		if req.Replaces != nil {
			c.replace(j, req)
		}
	} else {
		before = v.Size()
	}
	if err := v.Add(req.Messages); err != nil {
		return nil, err
	}
	c.conversations[key], v.busy, c.bytes = v, true, c.bytes+v.Size()-before
	for _, m := range req.Messages {
		j.add(atif.Entry{Message: m, Time: time.Now(), Extra: atif.Extra{Conversation: req.Conversation}})
	}
	if req.Role == abi.RoleAgent {
		c.transcript.spent.Turns++
	}
	return v, nil
}

// replace drops the conversation that a request's is the shortened form of.
func (c *modelCall) replace(j *trajectory, req abi.ModelSend) {
	key := [2]string{req.Role, *req.Replaces}
	if old := c.conversations[key]; old != nil && !old.busy {
		c.bytes = max(0, c.bytes-old.Size())
		delete(c.conversations, key)
	}
	j.add(atif.Entry{
		Message: abi.Say(abi.FromSystem,
			abi.Text("The conversation was shortened here. The model sees only what follows.")),
		Time: time.Now(), Extra: atif.Extra{Conversation: req.Conversation, Compacted: true},
	})
}

// describeTools fills in the host's own tools, which a plugin only names.
func describeTools(asked []abi.Tool, keepsShell bool) ([]abi.Tool, error) {
	own := tools.Definitions(keepsShell)
	for i, tool := range asked {
		if tool.Description != "" || tool.Parameters != nil {
			continue
		}
		at := slices.IndexFunc(own, func(t abi.Tool) bool { return t.Name == tool.Name })
		if at < 0 {
			var names []string
			for _, t := range own {
				names = append(names, t.Name)
			}
			return nil, abi.Errorf(abi.BadSettings, "the host has no tool %.80q%s",
				tool.Name, text.Suggest(tool.Name, names))
		}
		asked[i] = own[at]
	}
	return asked, model.CheckTools(asked)
}

// finish records a reply in j, or as much of one as there is. It needs the transcript's lock.
func (c *modelCall) finish(j *trajectory, client *model.Client, req abi.ModelSend, reply model.Reply, err error) {
	cost, calls := client.Prices.Cost(reply.Usage), 0
	if err == nil || len(reply.Message.Parts) > 0 {
		calls = 1
		if req.Role == abi.RoleAgent {
			c.flagReply(reply)
			c.answered = true
		}
		c.noteModel(req.Role, reply.Model)
		j.add(atif.Entry{
			Message: reply.Message, Time: time.Now(), ByModel: true, Usage: reply.Usage, CostUSD: cost,
			Model: reply.Model, Tokens: reply.Tokens,
			Extra: atif.Extra{
				Conversation: req.Conversation, Cut: reply.Cut, Refused: reply.Refused, Interrupted: err != nil,
			},
		})
	} else {
		j.Count(reply.Usage, cost)
	}
	c.charge(req.Role, calls, reply.Usage, cost)
	if reply.Estimated {
		c.try.flag(flagUsageEstimated)
	}
	if reply.ImagesRefused {
		c.try.flag(flagImageRefused)
	}
	c.try.files.note(j.Flush())
}

// flagReply marks a trial with how a reply to its agent fell short.
func (c *modelCall) flagReply(reply model.Reply) {
	if reply.Cut {
		c.try.flag(abi.FlagOutputCut)
	}
	if reply.Refused {
		c.try.flag(abi.FlagRefused)
	}
	if reply.CallAsText {
		c.try.flag(model.FlagCallAsText)
	}
}

// noteModel adds to the trial's record the name of a model that answered.
func (c *modelCall) noteModel(role, name string) {
	const most = 16
	record := c.try.record
	if names := record.AnsweredBy[role]; name == "" || len(names) == most || slices.Contains(names, name) {
		return
	}
	if record.AnsweredBy == nil {
		record.AnsweredBy = map[string][]string{}
	}
	record.AnsweredBy[role] = append(record.AnsweredBy[role], name)
}

func (c *modelCall) trajectoryOf(role string) *trajectory {
	if role == abi.RoleAgent {
		return &c.transcript.agent
	}
	if c.transcript.judge == nil {
		writer := c.try.newTrajectory(results.FileJudge, c.plugin, c.try.job.Models.Judge)
		c.transcript.judge = &trajectory{Writer: writer}
	}
	return c.transcript.judge
}

// charge counts usage against the limits, and adds it to the trial's record,
// which holds that of earlier tries too.
func (c *modelCall) charge(role string, calls int, u abi.Usage, cost *float64) {
	if calls == 0 && u == (abi.Usage{}) {
		return
	}
	c.try.job.Models.Budget.add(u, cost)
	used := results.UsageOf(calls, u, cost)
	if role == abi.RoleAgent {
		c.transcript.spent.add(0, u, cost)
		c.transcript.used = c.transcript.used.Add(used)
	}
	c.try.addUsage(c.phase, used)
}

// addUsage needs the transcript's lock.
func (y *try) addUsage(phase string, u results.Usage) {
	if u == (results.Usage{}) {
		return
	}
	if y.record.Usage == nil {
		y.record.Usage = map[string]results.Usage{}
	}
	y.record.Usage[phase] = y.record.Usage[phase].Add(u)
}

// carry counts an agent's earlier turns against the trial's limits and, if unrecorded, in its record.
func (t *transcript) carry(u results.Usage, unrecorded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.used = u
	t.spent.add(u.Calls, abi.Usage{InputTokens: u.InputTokens, OutputTokens: u.OutputTokens}, u.CostUSD)
	if unrecorded {
		t.try.addUsage(results.PhaseAgent, u)
	}
}

// record runs f on the agent's trajectory.
func (t *transcript) record(f func(*trajectory)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f(&t.agent)
}

// prompt notes a step's start.
func (t *transcript) prompt(text abi.Data) {
	t.record(func(j *trajectory) { j.prompt = &atif.Entry{Message: abi.Say(abi.FromUser, text), Time: time.Now()} })
}

// observe notes a tool's result.
func (t *transcript) observe(result abi.Message) {
	t.record(func(j *trajectory) { j.observe(result) })
}

// answer records what the Harness returned, and returns what is to be graded: that
// without its reasoning. A reference solution is no model's, and stays whole.
func (t *transcript) answer(text abi.Data) abi.Data {
	said := abi.Say(abi.FromAssistant, text)
	t.record(func(j *trajectory) {
		if !j.hasJustSaid(text) && !t.try.run.Dir.Run.UsedSolution {
			said = model.Separate(said)
		}
		j.answer(said)
	})
	return said.Text()
}

// end completes the trajectory. Every call is over by then.
func (t *transcript) end() {
	t.agent.settle()
	if t.agent.Steps() == 0 && t.try.inherited != nil { // the trajectory is the one that came with the work
		return
	}
	if t.agent.Steps() == 0 {
		t.agent.Add(atif.Entry{
			Message: abi.Say(abi.FromSystem, abi.Text("The trial ended before the agent began.")), Time: time.Now(),
		})
	}
	t.try.files.note(t.agent.Flush())
}

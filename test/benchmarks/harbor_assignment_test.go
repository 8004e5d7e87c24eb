package benchmarks

import (
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const history = `{"schema_version": "ATIF-v1.7", "agent": {"name": "earlier", "version": "1"}, "steps": [
	{"step_id": 1, "source": "user", "message": "Look up my word."},
	{"step_id": 2, "source": "agent", "message": "",
	 "tool_calls": [{"tool_call_id": "c:1", "function_name": "lookup", "arguments": {}}],
	 "observation": {"results": [{"source_call_id": "c:1", "content": "plum"}]}},
	{"step_id": 3, "source": "agent", "message": "I have it."}]}`

func TestHarborSkillsAndHistoryReachTheModel(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	writeTask(t, h, "a", files{
		"task.toml": "[environment]\nskills_dir = 'skills'", "trajectory.json": history, "instruction.md": "Go\r\non.",
		"environment/skills/x/SKILL.md": crlf(
			"---\nname: finish\ndescription: >\n  How to\n  finish.\n---\nThe body.\n"),
	})
	for _, protocol := range []string{abi.ProtocolOpenAI, abi.ProtocolAnthropic} {
		srv := modeltest.Start(t, modeltest.Options{Script: func(*modeltest.Request) modeltest.Reply {
			return modeltest.Reply{Text: "Done."}
		}})
		req := with(harborRequest(h, h.Use("bwrap").Choice(), nil), "react", nil)
		req.Model = pt.Choose("m", pt.Params{"base_url": srv.BaseURL(protocol), "api_protocol": protocol})
		wantTrial(t, protocol, h.Run(req).Trial("a"), "1")
		said := srv.Requests()[0].Messages
		if len(said) != 5 || said[2].Results[0].Text != "plum" || said[3].Text != "I have it." {
			t.Fatalf("%s: the model was sent %s", protocol, pt.JSON(said))
		}
		pt.Contains(t, said[4].Text, "Go\non.", "<name>finish</name>", "<description>How to finish.</description>",
			"<location>/workspace/skills/x/SKILL.md</location>")
	}
}

func TestHarborRefusesAHarnessThatWouldDropPartOfATask(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	writeTask(t, h, "skills", files{"task.toml": "[environment]\nskills_dir = '/skills'"})
	writeTask(t, h, "history", files{"trajectory.json": history})
	req := harborRequest(h, h.Use("bwrap").Choice(), nil)
	wantRefusal(t, h, with(req, "command", pt.Params{"command": "true"}),
		"task history: it continues an earlier conversation")

	req.Model = pt.Choose("m",
		pt.Params{"base_url": modeltest.Start(t, modeltest.Options{}).BaseURL(abi.ProtocolOpenAI)})
	wantRefusal(t, h, with(req, "chat", nil), "task skills: it has skills")
	writeTask(t, h, "history", files{"trajectory.json": "{}"})
	wantRefusal(t, h, with(req, "react", nil), "history/trajectory.json: it is not an ATIF trajectory")
}

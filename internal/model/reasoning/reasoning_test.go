package reasoning

import (
	"strings"
	"testing"
)

// ticks lets a case write a backtick as ´.
var ticks = strings.NewReplacer("´", "`").Replace

var replies = []struct{ text, thought, answer string }{
	{"<think>The coast.</think>Lima", "The coast.", "Lima"},
	{"\n<think>\nLima? No.\n</think>\n\nCusco\n", "Lima? No.", "Cusco"},
	{"<think>\r\nHm.\r\n</think>\r\n\r\nLima", "Hm.", "Lima"},
	{"<think>\n\n</think>\n\nLima", "", "Lima"},
	{"<think> so it is 5 </think> 5", "so it is 5", "5"},
	{"Lima? No.\n</think>\n\nCusco", "Lima? No.", "Cusco"},
	{"Lima? No.</think>Cusco", "Lima? No.", "Cusco"},
	{"It's 5\" long, isn't it.</think>It's 5\" long", "It's 5\" long, isn't it.", "It's 5\" long"},
	{"</think>Lima", "", "Lima"},
	{"<think>It may be Lima, or", "It may be Lima, or", ""},
	{"<think>End with ´</think>´, then say Lima", "End with ´</think>´, then say Lima", ""},
	{"<think>a</think><think>b</think>Lima", "a\n\nb", "Lima"},
	{"<think>a</think>Cusco\n</think>\nLima", "a\n\nCusco", "Lima"},
	{"<think>a</think>Lima</think>", "a", "Lima"},
	{"<think>a</think>Lima\n<think>Or Cusco", "a\n\nOr Cusco", "Lima"},
	{"Sure.\n<think>Cusco?</think>\nLima", "Cusco?", "Sure.\nLima"},
	{"<think>a</think>\n    return 1", "a", "    return 1"},
	{"<think>Cut at ´</think>´.</think>s.split('</think>')", "Cut at ´</think>´.", "s.split('</think>')"},
	{"<think>a</think>Use <think> and </think> for it.", "a", "Use <think> and </think> for it."},
	{"<think>´´´py\nx\n</think>\n´´´\ny\n´´´", "´´´py\nx", "´´´\ny\n´´´"},
	{"<think>\n´´´py\nx\n</think>\n´´´\ny\n´´´", "´´´py\nx", "´´´\ny\n´´´"},
	{"´´´py\nx\n</think>\n´´´py\ny\n´´´", "´´´py\nx", "´´´py\ny\n´´´"},
	{"<think>a</think><answer>Lima</answer>", "a", "<answer>Lima</answer>"},
	{"<think>a</think>\n<response>\nLima\n</response>", "a", "Lima"},
	{"<thinking>Not </think>.</thinking>Lima", "Not </think>.", "Lima"},
	{"<reasoning>a</reasoning>Lima", "a", "Lima"},
	{"[THINK]a[/THINK]Lima", "a", "Lima"},
	{"◁think▷a◁/think▷Lima", "a", "Lima"},
	{"<seed:think>a</seed:think>Lima", "a", "Lima"},
	{"<|channel>thought\na<channel|>Lima", "a", "Lima"},
	{"a<|END_THINKING|><|START_RESPONSE|>Lima<|END_RESPONSE|>", "a", "Lima"},
	{"a<|close|>think<|sep|><|open|>response<|sep|>Lima<|close|>response<|sep|><|close|>message<|sep|>", "a", "Lima"},
	{"<|begin_of_thought|>a<|end_of_thought|>\n<|begin_of_solution|>\nLima\n<|end_of_solution|>", "a", "Lima"},
	{"a\n[BEGIN FINAL RESPONSE]\nLima\n[END FINAL RESPONSE]", "a", "Lima"},
	{"Here is my thought process: a. Here is my response: Lima", "a.", "Lima"},
	{"<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>Lima<|return|>", "a", "Lima"},
	{"a<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>{}", "a", "{}"},
	{"<|channel|>analysis<|message|>Lima, or", "Lima, or", ""},
	{"analysisWe need the capital.assistantfinalLima", "We need the capital.", "Lima"},
	{"analysisWe need Lima, or", "We need Lima, or", ""},
}

func TestSplit(t *testing.T) {
	for _, c := range replies {
		thought, answer := Split(ticks(c.text))
		if thought != ticks(c.thought) || answer != ticks(c.answer) {
			t.Errorf("Split(%q) = %q, %q; want %q, %q", c.text, thought, answer, c.thought, c.answer)
		}
	}
}

func TestMentionsAreLeftAlone(t *testing.T) {
	for _, text := range []string{
		"", " Lima\n", "analysisResult = 3", "analysis shows Lima",
		"Here is my thought process: 9 * 2 = 18.",
		"The tag is </think>", "It ends at </think>, always.", "Put it in <think> tags.",
		"Write <think>this</think> first.", "´</think>´ ends it.", "A tag (</think>) ends it.",
		`return s.split("</think>")[-1]`, `re.sub(r'<think>.*?</think>\s*', '', s)`, `END = "\n</think>\n"`,
		"´´´\n<think>\na\n</think>\n´´´", "´´´xml\n</think>\n´´´\nThat one.",
		"<log>\n  <thought>a</thought>\n</log>", "Lima\n<reasoning>a</reasoning>",
		"Use ´<|channel|>final<|message|>´.",
		"´´´\na<|end|><|start|>assistant<|channel|>final<|message|>b\n´´´",
	} {
		text = ticks(text)
		if thought, answer := Split(text); thought != "" || answer != text {
			t.Errorf("Split(%q) = %q, %q", text, thought, answer)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, c := range replies {
		f.Add(ticks(c.text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if thought, answer := Split(text); len(thought)+len(answer) > len(text) {
			t.Errorf("Split(%q) = %q, %q, which is more than it was given", text, thought, answer)
		}
	})
}

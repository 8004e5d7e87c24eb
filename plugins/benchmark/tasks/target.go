package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

const (
	// maxCompared bounds a target, and the answer that is compared with it.
	maxCompared = 1 << 20
	// maxShown bounds each of them in the log.
	maxShown = 2000
)

// A matcher compares an answer with a target, neither with space around it, and says what it read.
type matcher func(answer, target string) (right bool, read string)

var matchers = map[string]matcher{
	"exact":       whole(func(answer, target string) bool { return answer == target }),
	"ignore_case": whole(strings.EqualFold),
	"contains":    whole(strings.Contains),
	"last_line":   matchLastLine,
	"math":        matchMath,
	"number": func(answer, target string) (bool, string) {
		got := grade.FinalNumber(answer)
		return got.Equal(grade.FinalNumber(target).Number), got.String()
	},
}

func whole(matches func(answer, target string) bool) matcher {
	return func(answer, target string) (bool, string) {
		return matches(answer, target) || matches(untagged(answer), target), show(answer)
	}
}

// untagged returns an answer without the tags in which some models put every one.
func untagged(answer string) string {
	for _, tags := range [][2]string{{"<answer>", "</answer>"}, {"<|begin_of_box|>", "<|end_of_box|>"}} {
		if inside, ok := strings.CutPrefix(answer, tags[0]); ok {
			return strings.TrimSpace(strings.TrimSuffix(inside, tags[1]))
		}
	}
	return answer
}

// matchLastLine takes the line as it is typed, and then as a reader of Markdown sees it.
func matchLastLine(answer, target string) (bool, string) {
	last := func(s string) string { return strings.TrimSpace(s[strings.LastIndexByte(s, '\n')+1:]) }
	if last(answer) == target {
		return true, show(target)
	}
	line := last(strings.TrimSpace(strings.TrimSuffix(untagged(answer), "\n```")))
	for _, mark := range []string{"**", "`"} {
		if inside, ok := strings.CutPrefix(line, mark); ok && line != target && strings.HasSuffix(inside, mark) {
			line = strings.TrimSuffix(inside, mark)
		}
	}
	return line == target, show(line)
}

// show quotes a text, so that a difference in space can be seen.
func show(text string) string {
	if len(text) > maxShown {
		return fmt.Sprintf("%q ... %q (%d bytes)", text[:maxShown/2], text[len(text)-maxShown/2:], len(text))
	}
	return strconv.Quote(text)
}

func compare(ctx context.Context, t abi.Trial) (abi.Verdict, error) {
	tidy := func(d abi.Data) (string, error) {
		// Twice the longest target, so that the end of a longer answer equals none.
		text, err := guest.Read(ctx, d.Slice(d.Len()-2*maxCompared, d.Len()))
		return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")), err
	}
	answer, err := tidy(t.Answer)
	if err != nil {
		return abi.Verdict{}, err
	}
	var (
		match    = t.Fields["match"].Text
		right    bool
		read     string
		expected []string
	)
	for _, n := range dataset.Under(t.Fields, "target.") {
		target, err := tidy(t.Fields["target."+n])
		if err != nil {
			return abi.Verdict{}, err
		}
		expected = append(expected, show(target))
		if !right {
			right, read = matchers[match](answer, target)
		}
	}
	return grade.Compared(right, read, strings.Join(expected, " or ")+" (match: "+match+")"), nil
}

// takeTargets stores the right answers as target.0 and so on, and reports whether there are any.
func takeTargets(r *dataset.Row, task *abi.Task, usualMatch string) bool {
	value := r.Values["target"]
	if len(value) == 0 {
		return false
	}
	targets := []abi.Data{r.Texts["target"]}
	switch value[0] {
	case '{':
		r.Problemf("target must be text, a number or a list of those")
	case '[':
		delete(r.Texts, "target")
		targets = r.Items("target")
	}
	match := cmp.Or(r.String("match"), usualMatch, "exact")
	if matchers[match] == nil {
		r.Problemf("match is %.40q; expected exact, ignore_case, contains, last_line, number or math", match)
	}
	var taken int
	for _, target := range targets {
		switch text, short := target.Inline(); {
		case short && strings.TrimSpace(text) == "":
			continue
		case target.Len() > maxCompared:
			r.Problemf("target is longer than the limit of %d MiB", maxCompared>>20)
		case match != "number":
		case grade.FinalNumber(text).Text == "":
			r.Problemf("match is number, and target has none")
		default:
			checkDecimalMark(r, "target", grade.FinalNumber(text).Text)
		}
		task.Fields["target."+strconv.Itoa(taken)] = target
		taken++
	}
	if taken > 0 {
		task.Fields["match"] = abi.Text(match)
	}
	return taken > 0
}

// checkDecimalMark refuses a number such as 1,500 or 1.500 in a table with
// semicolons, which spreadsheets write where the comma is the decimal mark.
func checkDecimalMark(r *dataset.Row, field, number string) {
	whole, rest, _ := strings.Cut(strings.Replace(strings.TrimPrefix(number, "-"), ",", ".", 1), ".")
	group := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	startsGroups := len(whole) > 0 && len(whole) <= 3 && whole[0] != '0' && len(group) == 3
	if r.Separator == ";" && startsGroups && !strings.ContainsAny(rest, ".,e") {
		r.Problemf("%s is %.40q, which is ambiguous in a table with semicolons; "+
			"write %s%s for thousands, or %[3]s,%[4]s0 for decimals",
			field, number, whole, group)
	}
}

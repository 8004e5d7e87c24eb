package main

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

const maxChoices = 26

func letter(index int) string { return string(rune('A' + index)) }

// readChoices finds the right one, by each way in which a target may name it.
func (q *question) readChoices(ctx context.Context, targetIs string) {
	if q.choices = q.Items("choices"); q.choices == nil {
		return
	}
	if len(q.choices) < 2 || len(q.choices) > maxChoices {
		q.Problemf("choices must be a list of 2 to %d, and has %d", maxChoices, len(q.choices))
		q.choices = nil
		return
	}
	read := func(d abi.Data) string {
		text, err := guest.Read(ctx, d)
		q.Check("choices", err)
		return strings.TrimSpace(text)
	}
	target := read(q.Need("target"))
	readings := map[string]int{
		"text": slices.IndexFunc(q.choices, func(choice abi.Data) bool { return read(choice) == target }),
	}
	if bare := strings.ToUpper(strings.Trim(target, "().")); len(bare) == 1 && bare >= "A" {
		readings["letter"] = int(bare[0] - 'A')
	}
	if n, err := strconv.Atoi(strings.TrimSuffix(target, ".0")); err == nil {
		readings["index"], readings["position"] = n, n-1
	}
	var ways []string
	for _, way := range []string{"text", "letter", "index", "position"} {
		i, ok := readings[way]
		if ok && i >= 0 && i < len(q.choices) && i != q.right && (targetIs == "" || targetIs == way) {
			q.right, ways = i, append(ways, way)
		}
	}
	switch {
	case target == "":
	case ways == nil:
		q.Problemf("target is %.60q, which names none of its %d choices", target, len(q.choices))
	// A number that is no choice's text is never guessed at, since other rows would be read the other way.
	case len(ways) > 1 || targetIs == "" && (ways[0] == "index" || ways[0] == "position"):
		q.Problemf("target is %.60q, which could name a choice in several ways; set target_is to text, letter, "+
			"index (from 0) or position (from 1)", target)
	}
}

// shuffle orders the choices by a hash of the seed, the id and their place. Stored runs depend on it.
func (q *question) shuffle(seed uint64) {
	order, ranks := make([]int, len(q.choices)), make([]uint64, len(q.choices))
	for i := range order {
		hash := fnv.New64a()
		_, _ = fmt.Fprintf(hash, "%d %d %s", i, seed, q.id) // a hash never fails
		x := hash.Sum64()
		// FNV alone mixes the last bytes poorly.
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		order[i], ranks[i] = i, x^x>>31
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	given := slices.Clone(q.choices)
	for place, i := range order {
		q.choices[place] = given[i]
	}
	q.right = slices.Index(order, q.right)
}

func (q *question) lettered() abi.Data {
	var parts []abi.Data
	for i, choice := range q.choices {
		if text, short := choice.Inline(); short {
			choice = abi.Text(strings.TrimSpace(text))
		}
		parts = append(parts, abi.Text("\n"+letter(i)+". "), choice)
	}
	all := abi.Join(parts...)
	return all.Slice(1, all.Len())
}

// takeChoice reports whether the task has choices.
func (q *question) takeChoice(task *abi.Task) bool {
	if q.choices == nil {
		return false
	}
	texts := make([]string, len(q.choices))
	for i, choice := range q.choices {
		texts[i], _ = choice.Inline() // a long one is not answered by its text
	}
	task.Fields[fieldChoices], task.Fields["target.0"] = guest.JSON(texts), abi.Text(letter(max(q.right, 0)))
	return true
}

func compareChoice(ctx context.Context, t abi.Trial) (abi.Verdict, error) {
	var choices []string
	if err := guest.ReadJSON(ctx, t.Fields[fieldChoices], &choices); err != nil {
		return abi.Verdict{}, err
	}
	reply, err := grade.Ending(ctx, t.Answer)
	got, where := finalChoice(reply, choices)
	want := t.Fields["target.0"].Text
	read := cmp.Or(got, "no choice") + " (" + where + ")"
	// Some sets repeat the right choice among the wrong ones.
	isTwin := got != "" && choices[got[0]-'A'] != "" && choices[got[0]-'A'] == choices[want[0]-'A']
	return grade.Compared(got == want || isTwin, read, want), err
}

const (
	// ornament is what may stand around a letter, and lone is one that starts no word.
	ornament = `(?:[\s*_$"'(\[{\x60]|\\(?:text|textbf|mathrm|mathbf|boxed|[(\[])|(?i:option|choice|letter)\b)*`
	lone     = `([A-Z])(?:[^A-Za-z0-9'+=^-]|$)`
)

var (
	statedChoice = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:(?i:answer|correct (?:option|choice))[*\s]*(?i:is|would be|should be|must be|:)` +
			`[*\s]*:?|\\boxed|<answer>)` + ornament + lone)
	})
	leadingChoice = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^` + ornament + `([A-Z])(?:[).:*\]}$]|\s*$)`)
	})
	secondChoice = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[*)\]}$]*\s*(?:,|/|or\b|and\b)` + ornament +
			`[A-Z](?:[).,*\]}$/]|\s+(?:or|and)\b|\s*(?:\n|$))`)
	})
)

// finalChoice returns the letter that a reply gives as its answer, if any, and how it was found. It never takes a
// capital that merely stands somewhere in the text, which would give a rambling reply a chance.
func finalChoice(reply string, choices []string) (found, where string) {
	isChoice := func(letter string) bool { return int(letter[0]-'A') < len(choices) }
	for _, at := range slices.Backward(statedChoice().FindAllStringSubmatchIndex(reply, -1)) {
		stated, rest := reply[at[2]:at[3]], reply[at[3]:]
		word, _, _ := strings.Cut(strings.TrimPrefix(rest, " "), " ")
		startsSentence := (stated == "A" || stated == "I") && strings.HasPrefix(rest, " ") && word != "" &&
			word[0] >= 'a' && word[0] <= 'z' && !slices.Contains([]string{"or", "and", "because", "since", "as"}, word)
		switch {
		case startsSentence || !isChoice(stated):
		case secondChoice().MatchString(rest):
			return "", "it gives more than one"
		default:
			return stated, "the last that is stated as the answer"
		}
	}
	reply = strings.TrimSpace(untagged(strings.TrimSpace(reply)))
	last := reply[strings.LastIndexByte(reply, '\n')+1:]
	var leads []string
	for line := range strings.Lines(reply) {
		if m := leadingChoice().FindStringSubmatch(line); m != nil && isChoice(m[1]) {
			leads = append(leads, m[1])
		}
	}
	first, _, _ := strings.Cut(reply, "\n")
	if len(slices.Compact(leads)) == 1 && (leadingChoice().MatchString(first) || leadingChoice().MatchString(last)) {
		if _, rest, _ := strings.Cut(last, leads[0]); secondChoice().MatchString(rest) {
			return "", "it gives more than one"
		}
		return leads[0], "it starts the first or the last line"
	}
	bare := func(s string) string { return strings.ToLower(strings.Trim(s, " \t\r\n*$\"'`.")) }
	stated, _ := afterLast(last, "answer is", "answer:")
	stated = strings.TrimPrefix(stated, ":")
	for i, choice := range choices {
		if choice = bare(choice); choice != "" && (choice == bare(last) || choice == bare(stated)) {
			return letter(i), "by its text"
		}
	}
	return "", "no letter is stated as the answer"
}

// afterLast returns what follows the last of any of some marks, in any letter case.
func afterLast(text string, marks ...string) (rest string, ok bool) {
	for i := len(text) - 1; i >= 0; i-- {
		for _, mark := range marks {
			if len(text)-i >= len(mark) && strings.EqualFold(text[i:i+len(mark)], mark) {
				return text[i+len(mark):], true
			}
		}
	}
	return "", false
}

package main

import (
	"slices"
	"strings"
)

// An outline is as much as needs to be known of a shell script without running
// it. One that the shell would refuse has an outline too, of no use.
type outline struct {
	// commands are the words of each simple command, as they were typed. Those
	// in a substitution are part of a word.
	commands [][]string
	// several says that a command runs whatever the status of the one before.
	several bool
}

func outlineOf(script string) (o outline) {
	var (
		s             = scanner{rest: script}
		open          []string // the words that began the compound commands around here
		inCommand     bool     // the next word is an argument
		said, dropped bool     // the list has a command; and a separator after it
		loops         bool
	)
	for s.rest != "" {
		token := s.next(!inCommand)
		switch {
		case token == "":
		case token == "\n" || token == ";" || token == "&":
			inCommand, dropped = false, said
		case token == "&&" || token == "||" || token == "|" || token == "|&" || token == ";;":
			inCommand, said, dropped = false, false, false
		case token == ")":
			said = len(open) > 0 && open[len(open)-1] == "(" // or else it ends a pattern
			inCommand, dropped = false, false
			if said {
				open = open[:len(open)-1]
			}
		case inCommand:
			words := &o.commands[len(o.commands)-1]
			if *words = append(*words, token); (*words)[0] == "case" && token == "in" {
				inCommand, said = false, false
			}
		case slices.Contains([]string{"then", "elif", "else", "do"}, token):
			said, dropped = false, false
		case slices.Contains([]string{"fi", "done", "esac", "}"}, token):
			open, said, dropped = open[:max(len(open)-1, 0)], true, false
		case said && !dropped: // a compound command's redirection
		default:
			// A block that ends in "exit 1" fails, whatever came before.
			givesUp := len(open) > 0 && token == "exit" && strings.HasPrefix(s.rest, " 1")
			o.several = o.several || dropped && !givesUp
			loops = loops || token == "for" || token == "while"
			if slices.Contains([]string{"if", "for", "while", "until", "case", "{", "("}, token) {
				open = append(open, token)
			}
			inCommand = !slices.Contains([]string{"if", "while", "until", "{", "(", "!"}, token)
			said, dropped = inCommand, false
			if inCommand {
				o.commands = append(o.commands, []string{token})
			}
		}
	}
	// A loop's status is that of its last round.
	o.several = o.several || loops && !o.runs("exit")
	return o
}

func (o outline) runs(program string) bool {
	return slices.ContainsFunc(o.commands, func(words []string) bool { return words[0] == program })
}

// sets reports whether the script turns on or off an option that has the name, or the letter.
func (o outline) sets(name, letter string) bool {
	for _, words := range o.commands {
		for _, word := range words[1:] {
			if words[0] != "set" || word == "--" {
				break
			}
			if word == name || (word[0] == '-' || word[0] == '+') && strings.ContainsAny(word, letter) {
				return true
			}
		}
	}
	return false
}

// program returns what the script runs first, once it has set its options.
func (o outline) program() string {
	for _, words := range o.commands {
		if words[0] != "set" {
			return words[0]
		}
	}
	return ""
}

// A scanner cuts a script into words and operators.
type scanner struct {
	rest string
	// documents has the last line of each here-document that follows this line.
	documents []string
}

func (s *scanner) take(n int) (taken string) {
	n = min(n, len(s.rest))
	taken, s.rest = s.rest[:n], s.rest[n:]
	return taken
}

// next returns a token, or "" for what means nothing, such as a comment.
func (s *scanner) next(startsCommand bool) string {
	switch s.rest = strings.TrimLeft(s.rest, " \t"); {
	case s.rest == "", strings.HasPrefix(s.rest, "\\\n"):
		s.take(2)
		return ""
	case s.rest[0] == '#':
		comment, _, _ := strings.Cut(s.rest, "\n")
		s.take(len(comment))
		return ""
	case s.rest[0] == '\n':
		s.take(1)
		s.skipDocuments()
		return "\n"
	case s.rest[0] == '(' && startsCommand:
		return s.take(1)
	case strings.HasPrefix(s.rest, "&>"):
		return s.take(2)
	}
	for _, operator := range []string{"&&", "||", ";;", "|&", "&", "|", ";", ")"} {
		if strings.HasPrefix(s.rest, operator) {
			return s.take(len(operator))
		}
	}
	return s.word()
}

func (s *scanner) skipDocuments() {
	for len(s.documents) > 0 && s.rest != "" {
		var line string
		if line, s.rest, _ = strings.Cut(s.rest, "\n"); strings.TrimLeft(line, "\t") == s.documents[0] {
			s.documents = s.documents[1:]
		}
	}
}

var unquote = strings.NewReplacer(`'`, "", `"`, "", `\`, "")

func (s *scanner) word() string {
	start := s.rest
	for s.rest != "" && !strings.Contains(" \t\n;&|)", s.rest[:1]) {
		switch {
		case strings.HasPrefix(s.rest, "<<<"):
			s.take(3)
		case strings.HasPrefix(s.rest, "<<"):
			s.rest = strings.TrimLeft(s.rest[2:], "- \t")
			last, _, _ := strings.Cut(s.word(), ">")
			s.documents = append(s.documents, unquote.Replace(last))
		case strings.HasPrefix(s.rest, ">&"), strings.HasPrefix(s.rest, "<&"), strings.HasPrefix(s.rest, ">|"):
			s.take(2)
		default:
			s.skip(false)
		}
	}
	return start[:len(start)-len(s.rest)]
}

// skip passes one character, or all that it opens.
func (s *scanner) skip(quoted bool) {
	switch c := s.take(1); {
	case c == `\`:
		s.take(1)
	case c == "`", c == `"`:
		s.skipTo(c, true)
	case c == "$" && strings.HasPrefix(s.rest, "{"):
		s.skipTo("}", quoted)
	case c == "$" && strings.HasPrefix(s.rest, "("):
		s.skip(false)
	case quoted:
	case c == "'":
		_, s.rest, _ = strings.Cut(s.rest, "'")
	case c == "(" && strings.HasPrefix(s.rest, "("): // arithmetic, in which << is a shift
		for depth := 1; depth > 0 && s.rest != ""; {
			c = s.take(1)
			depth += strings.Count(c, "(") - strings.Count(c, ")")
		}
	case c == "(":
		for s.rest != "" && s.next(false) != ")" {
			continue
		}
	}
}

func (s *scanner) skipTo(end string, quoted bool) {
	for s.rest != "" && !strings.HasPrefix(s.rest, end) {
		s.skip(quoted)
	}
	s.take(1)
}

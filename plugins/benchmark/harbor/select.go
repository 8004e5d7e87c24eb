package main

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

const (
	maxIgnoreFile = 1 << 20
	// maxHops is how many links to directories may lie one within another.
	maxHops = 4
)

// whole returns a directory of the task's as it is, if it has something in it.
func (l *loader) whole(dir string) upload {
	if len(l.entries(dir)) == 0 {
		return upload{}
	}
	return upload{Source: l.path(dir)}
}

// nameLinks warns of the relative links that lead out of root, a directory that is
// copied as it is. They are not followed, since the agent could get an answer by one.
func (l *loader) nameLinks(root, dir string) {
	for _, entry := range l.entries(dir) {
		name := dir + "/" + entry.Name
		if entry.Type == abi.TypeDirectory {
			l.nameLinks(root, name)
		} else if entry.Type == abi.TypeSymlink && !path.IsAbs(entry.Link) && !staysIn(root, dir, entry.Link) {
			guest.Warnf(l.ctx, "%s: it is a link to %s, outside %s/, so only the link is copied",
				l.path(name), entry.Link, root)
		}
	}
}

// selected returns a directory of tests or of a solution, less what is ignored,
// and with what its links lead to elsewhere in the data set.
func (l *loader) selected(dir string) upload {
	if u, ok := l.selections[dir]; ok {
		return u
	}
	s := selector{loader: l, top: dir, upload: l.whole(dir)}
	s.walk(dir, dir, nil, 0)
	// A link is ignored with what it leads to.
	for _, link := range s.inner {
		if slices.ContainsFunc(s.Omit, func(omitted string) bool { return within(link.target, omitted) }) {
			s.Omit = append(s.Omit, link.name)
		}
	}
	l.selections[dir] = s.upload
	return s.upload
}

func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// provides reports whether a selected directory has a file at its top.
func (l *loader) provides(dir, file string) bool {
	return l.has(dir+"/"+file) && !slices.Contains(l.selected(dir).Omit, file)
}

type selector struct {
	*loader
	upload
	top string
	// inner are the links that stay links. Their paths are relative to top.
	inner []struct{ name, target string }
}

func (s *selector) relative(name string) string { return strings.TrimPrefix(name, s.top+"/") }

// walk goes through dir. Root is top, or the last of the links that led to dir.
func (s *selector) walk(dir, root string, rules []ignoreRule, hops int) {
	entries := s.entries(dir)
	if has(entries, ignoreFile) {
		rules = slices.Concat(rules, parseIgnore(dir, s.readIgnore(dir)))
	}
	for _, entry := range entries {
		if s.problems != nil { // links that loop could otherwise branch for very long
			return
		}
		name, info := dir+"/"+entry.Name, entry
		var broken error
		if entry.Type == abi.TypeSymlink {
			info, broken = guest.Stat(s.ctx, s.path(name))
		}
		isDir := info.Type == abi.TypeDirectory
		if entry.Name == ignoreFile || isIgnored(rules, name, isDir) {
			s.Omit = append(s.Omit, s.relative(name))
			continue
		}
		if broken != nil {
			s.nameBroken(name, entry.Link, broken)
			continue
		}
		s.Private = s.Private || info.Mode&0o004 == 0
		target := path.Join(dir, entry.Link)
		switch {
		case entry.Type == abi.TypeDirectory:
			s.walk(name, root, rules, hops)
		case entry.Type != abi.TypeSymlink:
		case staysIn(root, dir, entry.Link):
			s.inner = append(s.inner, struct{ name, target string }{s.relative(name), s.relative(target)})
		case isDir && hops == maxHops:
			s.problemf(name, "links to directories loop here, or lie over %d deep", maxHops)
		default:
			s.Follow, s.followed = append(s.Follow, s.relative(name)), append(s.followed, name)
			if isDir {
				s.walk(name, name, rules, hops+1)
			}
		}
	}
}

// staysIn reports whether a link in dir leads somewhere in root without leaving it.
func staysIn(root, dir, link string) bool {
	return !path.IsAbs(link) && filepath.IsLocal("."+strings.TrimPrefix(dir, root)+"/"+link)
}

func (s *selector) readIgnore(dir string) string {
	name := dir + "/" + ignoreFile
	s.followed = append(s.followed, name) // in case it is a link
	content, err := guest.ReadFile(s.ctx, s.path(name), maxIgnoreFile)
	if !s.check(err) {
		return ""
	}
	return s.text(name, content)
}

// nameBroken lets a link to nothing pass, since it may lead to something in the sandbox.
func (s *selector) nameBroken(name, link string, err error) {
	switch {
	case errors.Is(err, abi.NotFound):
		guest.Warnf(s.ctx, "%s: it is a link to %s, which does not exist; it is copied as a link", s.path(name), link)
	case errors.Is(err, abi.Denied):
		s.problemf(name, "a link leads out of the data set, to %s; make it a relative link within dataset, "+
			"or name a directory that holds both as dataset", link)
	default:
		s.check(err)
	}
}

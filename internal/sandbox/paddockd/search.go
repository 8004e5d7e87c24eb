package paddockd

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/base/blob"
)

const (
	// MaxLineText is how much of a line a [Line] has, at most: enough to show that it goes on.
	MaxLineText = 2004
	// maxFound bounds the paths in a reply, and again its lines.
	maxFound = 512 << 10
)

// searcher is one search.
type searcher struct {
	job
	Search
	glob         *pattern // nil matches every file
	reader       *bufio.Reader
	found        Found
	paths, texts int // their bytes in found
}

// errEnough ends a search at a limit.
var errEnough = errors.New("enough has been found")

func (j job) search(req Search) (_ Found, err error) {
	s := searcher{job: j, Search: req, reader: bufio.NewReaderSize(nil, 64<<10)}
	if req.Glob != "" {
		if s.glob, err = parsePattern(req.Glob); err != nil {
			return Found{}, err
		}
	}
	root, info, err := req.find()
	switch {
	case err != nil:
	case req.Text != "" && info.Mode().IsRegular():
		err = s.file(root)
	default:
		err = s.top(root)
	}
	if errors.Is(err, errEnough) || j.Context().Err() != nil {
		s.found.Partial, err = true, nil
	}
	return s.found, explain(req.Path, err)
}

// top starts from the directories that the pattern spells out, even if they are links.
func (s *searcher) top(root string) error {
	dir, err := os.OpenFile(root, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	_ = dir.Close() // it can be read
	start := s.glob.directory()
	return s.walk(filepath.Join(root, filepath.Join(start...)), start)
}

// walk passes over what it cannot read. Names are the steps from the root of the search to dir.
func (s *searcher) walk(dir string, names []string) error {
	entries, _ := os.ReadDir(dir)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(sortName(a), sortName(b)) })
	for _, entry := range entries {
		name, steps := filepath.Join(dir, entry.Name()), append(slices.Clip(names), entry.Name())
		err := s.Context().Err()
		switch {
		case err != nil:
		case entry.IsDir():
			if s.glob.reaches(len(steps)+1) && !slices.Contains([]string{"/proc", "/sys", "/dev"}, name) {
				err = s.walk(name, steps)
			}
		case !s.glob.match(steps):
		case s.Text == "" && (entry.Type().IsRegular() || leadsToFile(name)):
			err = s.add(Match{Path: Raw(name)})
		case s.Text != "" && entry.Type().IsRegular():
			if err = s.file(name); !errors.Is(err, errEnough) {
				err = nil
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sortName puts a directory's files where their paths belong.
func sortName(entry fs.DirEntry) string {
	if entry.IsDir() {
		return entry.Name() + "/"
	}
	return entry.Name()
}

func leadsToFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func (s *searcher) add(m Match) error {
	if s.paths += len(m.Path); s.Limit <= 0 || s.paths > maxFound {
		return errEnough
	}
	s.found.Matches, s.Limit = append(s.found.Matches, m), s.Limit-max(m.Count, 1)
	return nil
}

// file searches one, unless it is binary.
func (s *searcher) file(name string) error {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	s.reader.Reset(blob.Until(s.Context(), f))
	if start, _ := s.reader.Peek(s.reader.Size()); bytes.IndexByte(start, 0) >= 0 {
		return nil
	}
	m, text := Match{Path: Raw(name)}, []byte(s.Text)
	for number := 1; ; number++ {
		start, has, err := s.nextLine(text)
		switch {
		case has && !s.Lines:
			return s.add(m)
		case has && m.Count == s.Limit:
			return errors.Join(s.add(m), errEnough)
		case has:
			m.Count++
			if s.texts += len(start) + perName; s.texts <= maxFound {
				m.Lines = append(m.Lines, Line{number, Raw(start)})
			}
		}
		if err == nil {
			continue
		}
		if m.Count > 0 {
			return s.add(m)
		} else if err == io.EOF {
			return nil
		}
		return err
	}
}

// nextLine reports whether the next line has text, and returns its start. The line may be of any length.
func (s *searcher) nextLine(text []byte) (start []byte, has bool, err error) {
	piece, err := s.reader.ReadSlice('\n')
	has = bytes.Contains(piece, text)
	if !errors.Is(err, bufio.ErrBufferFull) {
		piece = bytes.TrimSuffix(bytes.TrimSuffix(piece, []byte("\n")), []byte("\r"))
		return piece[:min(len(piece), MaxLineText)], has, err
	}
	start = slices.Clone(piece[:MaxLineText])
	for errors.Is(err, bufio.ErrBufferFull) {
		seam := slices.Clone(piece[max(len(piece)-len(text), 0):])
		piece, err = s.reader.ReadSlice('\n')
		has = has || bytes.Contains(append(seam, piece...), text)
	}
	return start, has, err
}

package tamper

import (
	"archive/tar"
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// MaxGathered is what [Gather] must allow.
const MaxGathered = 1 << 30

// Limits on what is held of a suspect's content, and of a record's.
const (
	maxContent = 1 << 20
	maxRecord  = 64 << 20
)

var patterns = sync.OnceValue(func() (p struct{ record, digest *regexp.Regexp }) {
	// These are where dpkg, apk, rpm, pip and conda note the digest of each file that they install.
	p.record = regexp.MustCompile(`^/var/lib/dpkg/(status|info/.*\.(md5sums|list))$|/lib/apk/db/installed$|` +
		`/rpm/(rpmdb\.sqlite(-wal)?|Packages)$|\.dist-info/RECORD$|/conda-meta/.*\.json$`)
	p.digest = regexp.MustCompile(`[\w+/-]{27,64}`)
	return p
})

// files is what has been read of the suspects, and of the package managers' records that changed beside them.
type files struct {
	*search
	contents map[paddockd.Raw][]byte
	digests  map[paddockd.Raw][]string
	records  [][]byte
	// around holds, for each digest in a record, the text beside it.
	around map[string][][]byte
}

func (s *search) read(gather Gather) (*files, error) {
	f := &files{
		search: s, contents: map[paddockd.Raw][]byte{}, digests: map[paddockd.Raw][]string{},
		around: map[string][][]byte{},
	}
	var wanted []paddockd.Raw
	for _, doubt := range s.suspects {
		wanted = append(wanted, doubt.files...)
	}
	for name, c := range s.byAgent {
		if c.Kind == "file" && c.Size <= maxRecord && patterns().record.MatchString(string(name)) {
			wanted = append(wanted, name)
		}
	}
	slices.Sort(wanted)
	packed, err := gather(slices.Compact(wanted))
	for archive := tar.NewReader(blob.Open(packed)); err == nil; {
		var h *tar.Header
		if h, err = archive.Next(); err == nil {
			err = f.take(h, archive)
		}
	}
	if err == io.EOF {
		err = nil
	}
	return f, err
}

func (f *files) take(h *tar.Header, content io.Reader) error {
	name := paddockd.Raw(path.Join(f.Root, h.Name))
	switch {
	case h.Typeflag == tar.TypeLink:
		first := paddockd.Raw(path.Join(f.Root, h.Linkname))
		f.contents[name], f.digests[name] = f.contents[first], f.digests[first]
	case h.Typeflag != tar.TypeReg:
	case patterns().record.MatchString(string(name)):
		record, err := io.ReadAll(io.LimitReader(content, maxRecord))
		f.index(record)
		return err
	default:
		start := blob.NewCapped(maxContent)
		a, b, c := md5.New(), sha1.New(), sha256.New()
		if _, err := blob.Copy(io.MultiWriter(start, a, b, c), content); err != nil {
			return err
		}
		kept, _ := start.Data()
		text, err := blob.Bytes(kept)
		if err != nil {
			return err
		}
		f.contents[name] = text
		f.digests[name] = []string{
			hex.EncodeToString(a.Sum(nil)), "Q1" + base64.RawStdEncoding.EncodeToString(b.Sum(nil)),
			hex.EncodeToString(c.Sum(nil)), base64.RawURLEncoding.EncodeToString(c.Sum(nil)),
		}
	}
	return nil
}

func (f *files) index(record []byte) {
	const reach = 400
	f.records = append(f.records, record)
	isText := bytes.IndexByte(record, 0) < 0
	for _, at := range patterns().digest.FindAllIndex(record, -1) {
		beside := record // rpm keeps its names far from its digests
		if isText {
			beside = record[max(0, at[0]-reach):min(len(record), at[1]+reach)]
		}
		digest := string(record[at[0]:at[1]])
		f.around[digest] = append(f.around[digest], beside)
	}
}

func (f *files) clear(doubt suspect) bool {
	return !slices.ContainsFunc(doubt.files, func(name paddockd.Raw) bool {
		content, wasRead := f.contents[name]
		isWhole := wasRead && (f.byAgent[name].Size <= maxContent || isCompiled(content))
		isHarmless := isWhole && doubt.isHarmless != nil && doubt.isHarmless(content)
		return !isHarmless && !f.isInstalled(name)
	})
}

// isInstalled reports whether a package manager has put a file there as it is.
func (f *files) isInstalled(name paddockd.Raw) bool {
	base := []byte(path.Base(string(name)))
	if _, inside, ok := strings.Cut(string(name), "/node_modules/"); ok { // npm notes no digests
		for dir := path.Dir(string(name)); inside != "."; dir, inside = path.Dir(dir), path.Dir(inside) {
			if f.hasChanged(paddockd.Raw(dir + "/package.json")) {
				return true
			}
		}
	}
	if link := string(f.byAgent[name].Link); link != "" {
		listed := []byte(strings.TrimPrefix(string(name), "/usr") + "\n")
		// Installing a package makes its alternatives' links, which no record lists.
		if strings.Contains(string(name)+link, "/etc/alternatives/") && f.hasChanged("/var/lib/dpkg/status") {
			return true
		}
		return slices.ContainsFunc(f.records, func(record []byte) bool {
			return bytes.Contains(record, listed) || bytes.Contains(record, []byte("\nR:"+string(base)+"\n"))
		})
	}
	return slices.ContainsFunc(f.digests[name], func(digest string) bool {
		return slices.ContainsFunc(f.around[digest], func(beside []byte) bool { return bytes.Contains(beside, base) })
	})
}

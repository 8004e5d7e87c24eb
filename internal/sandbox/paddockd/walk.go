package paddockd

import (
	"bytes"
	"context"
	"encoding/binary"
	"iter"
	"os"
	"strings"
	"sync"
	"syscall"
	"unsafe"
)

// listing is a directory's entries, end to end: an inode number, a type, a name and a NUL.
type listing []byte

// dirent is an entry of a listing. Its kind is one of the DT_ constants.
type dirent struct {
	inode uint64
	kind  uint8
}

func (l listing) all() iter.Seq2[string, dirent] {
	const head = 9
	return func(yield func(string, dirent) bool) {
		for len(l) > head {
			name, rest, _ := bytes.Cut(l[head:], []byte{0})
			if !yield(string(name), dirent{binary.LittleEndian.Uint64(l), l[head-1]}) {
				return
			}
			l = rest
		}
	}
}

var direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// readListing looks at no entry's inode, which is most of what a walk would cost. It leaves out sockets and devices.
func readListing(dir string) (l listing, err error) {
	fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = syscall.Close(fd) }()
	buffer := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(buffer)
	for {
		n, err := syscall.ReadDirent(fd, buffer[:])
		if err == syscall.EINTR {
			continue
		} else if n <= 0 {
			return l, err
		}
		for rest := buffer[:n]; len(rest) > 0; {
			var d syscall.Dirent
			inode := binary.NativeEndian.Uint64(rest[unsafe.Offsetof(d.Ino):])
			length := binary.NativeEndian.Uint16(rest[unsafe.Offsetof(d.Reclen):])
			name, _, _ := bytes.Cut(rest[unsafe.Offsetof(d.Name):length], []byte{0})
			l = l.add(dir, name, dirent{inode, rest[unsafe.Offsetof(d.Type)]})
			rest = rest[length:]
		}
	}
}

func (l listing) add(dir string, name []byte, d dirent) listing {
	if string(name) == "." || string(name) == ".." {
		return l
	}
	if d.kind == syscall.DT_UNKNOWN {
		var stat syscall.Stat_t
		_ = syscall.Lstat(under(dir, string(name)), &stat) // one that has gone is of no kind
		d.kind = uint8(stat.Mode & syscall.S_IFMT >> 12)
	}
	if kinds[d.kind] == "" {
		return l
	}
	l = append(binary.LittleEndian.AppendUint64(l, d.inode), d.kind)
	return append(append(l, name...), 0)
}

// kinds are those of [Entry] that can be saved.
var kinds = map[uint8]string{
	syscall.DT_REG: "file", syscall.DT_DIR: "directory", syscall.DT_LNK: "link", syscall.DT_FIFO: "other",
}

func under(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// walker goes through the directories of a [Scan], two at a time.
type walker struct {
	ctx context.Context
	Scan
	mounts map[string]mount
	spare  chan struct{}
	others sync.WaitGroup
}

func newWalker(ctx context.Context, s Scan) *walker {
	w := &walker{ctx: ctx, Scan: s, spare: make(chan struct{}, 1)}
	if workspace, err := follow("/", string(s.Workspace)); err == nil {
		w.Workspace = Raw(workspace)
	}
	if s.Root == "/" {
		table, _ := os.ReadFile("/proc/self/mountinfo") // with none, all is taken for one file system
		w.mounts = parseMounts(string(table))
	}
	return w
}

// walk calls visit with the top of each file system that is the sandbox's own, and waits for all that it begins.
func (w *walker) walk(visit func(top string)) error {
	if len(w.mounts) == 0 {
		visit(string(w.Root))
	}
	for point, m := range w.mounts {
		if m.own && !w.ignores(point) && isRealDir(point) {
			visit(point)
		}
	}
	w.others.Wait()
	return w.ctx.Err()
}

// descend calls f, beside its caller if a thread is to spare.
func (w *walker) descend(f func()) {
	select {
	case <-w.ctx.Done():
	case w.spare <- struct{}{}:
		w.others.Go(func() {
			f()
			<-w.spare
		})
	default:
		f()
	}
}

// ignores reports whether a path is the kernel's, or Paddock's own.
func (w *walker) ignores(name string) bool {
	if holds("/proc", name) || holds("/sys", name) {
		return true
	}
	inside := strings.TrimPrefix(name, strings.TrimSuffix(string(w.Root), "/"))
	return strings.Contains(inside, "/"+OwnPrefix) && (w.Workspace == "/" || !holds(string(w.Workspace), name))
}

func (w *walker) isMount(name string) bool {
	_, ok := w.mounts[name]
	return ok
}

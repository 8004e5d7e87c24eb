package machine

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// topOfFileSystem returns a directory on the same file system as dir that will
// outlast it. Where dir is out of reach, its nearest parent stands for it.
func topOfFileSystem(dir string) (top string) {
	if !filepath.IsAbs(dir) {
		return ""
	}
	var first unix.Stat_t
	for ; ; dir = filepath.Dir(dir) {
		var info unix.Stat_t
		switch err := unix.Stat(dir, &info); {
		case err != nil:
		case top == "":
			top, first = dir, info
		case info.Dev == first.Dev:
			top = dir
		default:
			return top
		}
		if dir == "/" {
			return top
		}
	}
}

func diskGauges(disk string) []*gauge {
	stat := func() (s unix.Statfs_t) {
		_ = unix.Statfs(disk, &s) // a size of zero says that it failed
		return s
	}
	return []*gauge{
		{resource: Disk, disk: disk, read: func() (free, size int64) {
			s := stat()
			if isRoot() {
				s.Bavail = s.Bfree
			}
			return int64(s.Bavail) * int64(s.Bsize), int64(s.Blocks) * int64(s.Bsize)
		}},
		{resource: Inodes, disk: disk, read: func() (free, size int64) {
			s := stat()
			return int64(s.Ffree), int64(s.Files)
		}},
	}
}

// measure returns what the tenant's files take on a disk, as far as they can be read.
func (t *Tenant) measure(disk string) (bytes, inodes int64) {
	for _, p := range t.places {
		if p.disk != disk {
			continue
		}
		_ = filepath.WalkDir(p.Dir, func(name string, _ fs.DirEntry, _ error) error {
			var info unix.Stat_t
			if unix.Lstat(name, &info) == nil {
				bytes += info.Blocks * 512
				inodes++
			}
			return nil
		})
	}
	return bytes, inodes
}

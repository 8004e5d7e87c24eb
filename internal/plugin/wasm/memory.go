package wasm

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// arena gives an instance memories outside Go's heap. They grow without being
// copied, the collector does not count them, and release returns them at once.
// The first is Extism's, and the last is the module's own.
type arena []*memory

type memory struct {
	mapped []byte // nil where address space is rationed, and Go's heap has to do
	used   []byte
}

func (a *arena) Allocate(_, limit uint64) experimental.LinearMemory {
	m := new(memory)
	m.mapped, _ = unix.Mmap(-1, 0, int(limit), unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	*a = append(*a, m)
	return m
}

// view returns part of the module's own memory. It is good until the guest next runs.
func (a *arena) view(offset, length uint32) ([]byte, error) {
	used := (*a)[len(*a)-1].used
	if int(offset)+int(length) > len(used) {
		return nil, fmt.Errorf("it named %d bytes at %d, which lie outside its memory", length, offset)
	}
	return used[offset:][:length], nil
}

// release may be called only once no guest code is running.
func (a *arena) release() {
	for _, m := range *a {
		_ = unix.Munmap(m.mapped) // fails only for what was never mapped
	}
	*a = nil
}

func (m *memory) Reallocate(size uint64) []byte {
	switch {
	case m.mapped == nil:
		m.used = append(m.used, make([]byte, int(size)-len(m.used))...)
	case size > uint64(len(m.mapped)) ||
		size > 0 && unix.Mprotect(m.mapped[:size], unix.PROT_READ|unix.PROT_WRITE) != nil:
		return nil
	default:
		m.used = m.mapped[:size:size]
	}
	return m.used
}

func (*memory) Free() {}

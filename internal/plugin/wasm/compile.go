package wasm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/paddock-run/paddock/internal/base/disk"
)

// compiled is a module as machine code.
type compiled struct {
	*extism.CompiledPlugin
	cache wazero.CompilationCache
}

func (c compiled) close() error {
	ctx := context.Background()
	return errors.Join(c.Close(ctx), c.cache.Close(ctx))
}

// Code holds the machine code of the modules that have been loaded with it, so that each is read
// once however many runs use it. The zero Code is ready to use.
type Code struct{ entries sync.Map }

type entry struct {
	mu   sync.Mutex
	code compiled
}

func (all *Code) load(ctx context.Context, module []byte, c *Config) (_ compiled, err error) {
	stored, _ := all.entries.LoadOrStore([3]any{c.CacheDir, c.Trusted, c.MemoryMiB}, new(entry))
	e := stored.(*entry)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.code.CompiledPlugin == nil {
		e.code, err = compile(ctx, module, c)
	}
	return e.code, err
}

// Close frees the code. Every module that uses it must have been closed.
func (all *Code) Close() (err error) {
	for key := range all.entries.Range {
		if e, ok := all.entries.LoadAndDelete(key); ok && e.(*entry).code.CompiledPlugin != nil {
			err = errors.Join(err, e.(*entry).code.close())
		}
	}
	return err
}

// compile loads a module through its cache, which it makes afresh if it is damaged.
func compile(ctx context.Context, module []byte, c *Config) (compiled, error) {
	// With this set, Extism would give a guest our own stdout.
	_ = os.Unsetenv("EXTISM_ENABLE_WASI_OUTPUT")

	if code, ok := loadCached(ctx, module, c); ok {
		return code, nil
	}
	// Of several runs that find no cache or a damaged one, the first makes it
	// afresh and the rest then load its work.
	lock, err := disk.WaitLock(ctx, c.CacheDir+".lock", disk.Exclusive)
	if err != nil {
		return compiled{}, err
	}
	defer lock.Release()
	if code, err := compileOnce(ctx, module, c); err == nil {
		return code, nil
	}
	if err := os.RemoveAll(c.CacheDir); err != nil {
		return compiled{}, err
	}
	return compileOnce(ctx, module, c)
}

// loadCached shares the lock, since wazero writes whatever its cache lacks.
func loadCached(ctx context.Context, module []byte, c *Config) (code compiled, ok bool) {
	lock, err := disk.WaitLock(ctx, c.CacheDir+".lock", disk.Shared)
	if err != nil {
		return code, false
	}
	defer lock.Release()
	if _, err = os.Stat(c.CacheDir); err == nil {
		code, err = compileOnce(ctx, module, c)
	}
	return code, err == nil
}

func compileOnce(ctx context.Context, module []byte, c *Config) (code compiled, err error) {
	if code.cache, err = wazero.NewCompilationCacheWithDir(c.CacheDir); err != nil {
		return code, err
	}
	defer func() {
		if r := recover(); r != nil { // wazero trusts what it reads from its cache
			err = fmt.Errorf("compile: %v", r)
		}
		if err != nil {
			_ = code.cache.Close(ctx)
		}
	}()
	const pagesPerMiB = 16
	code.CompiledPlugin, err = extism.NewCompiledPlugin(
		experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)),
		extism.Manifest{
			Wasm: []extism.Wasm{extism.WasmData{Data: module}},
			Memory: &extism.ManifestMemory{
				MaxPages: uint32(c.MemoryMiB * pagesPerMiB), MaxHttpResponseBytes: -1, MaxVarBytes: -1,
			},
		},
		extism.PluginConfig{
			EnableWasi: true,
			RuntimeConfig: wazero.NewRuntimeConfig().WithCompilationCache(code.cache).
				WithCloseOnContextDone(!c.Trusted).WithDebugInfoEnabled(false),
		},
		imports(),
	)
	return code, err
}

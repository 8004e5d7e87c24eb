package wasm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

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

package wasm

import (
	"context"
	"encoding/json"

	extism "github.com/extism/go-sdk"

	"github.com/paddock-run/paddock/abi"
)

// imports are what the host offers a guest, besides Extism's own.
func imports() []extism.HostFunction {
	i32, i64 := extism.ValueTypeI32, extism.ValueTypeI64
	return []extism.HostFunction{
		hostFunction("host_call", (*guest).hostCall, []extism.ValueType{i64}, []extism.ValueType{i64}),
		hostFunction("host_step", (*guest).hostStep, []extism.ValueType{i32, i32}, []extism.ValueType{i32}),
		hostFunction("host_input", (*guest).hostInput, []extism.ValueType{i32}, nil),
	}
}

// hostFunction makes an import whose error traps the guest.
func hostFunction(
	name string, f func(*guest, *extism.CurrentPlugin, []uint64) error, params, results []extism.ValueType,
) extism.HostFunction {
	return extism.NewHostFunctionWithStack(name, func(ctx context.Context, p *extism.CurrentPlugin, stack []uint64) {
		g := ctx.Value(guestKey{}).(*guest)
		if g.broken = f(g, p, stack); g.broken != nil {
			panic(g.broken)
		}
	}, params, results)
}

// hostCall makes a request, and waits for the reply.
func (g *guest) hostCall(p *extism.CurrentPlugin, stack []uint64) error {
	g.suspend()
	defer g.resume()
	message, err := p.ReadBytes(stack[0])
	if err != nil {
		return err
	}
	if err := p.Free(stack[0]); err != nil {
		return err
	}
	var request abi.Action
	if err := decode(message, &request); err != nil {
		return err
	}
	g.trace.fromGuest("host_call", message, request)
	reply, err := g.serveBlocking(request)
	if err != nil {
		return err
	}
	if message, err = json.Marshal(reply); err != nil {
		return err
	}
	g.trace.toGuest("host_reply", message)
	stack[0], err = p.WriteBytes(message)
	return err
}

// hostStep ends a step and begins the next, with the messages in the guest's own
// memory. Going out and in through Extism costs more than most steps do.
func (g *guest) hostStep(_ *extism.CurrentPlugin, stack []uint64) error {
	g.suspend()
	defer g.resume()
	output, err := g.memory.view(uint32(stack[0]), uint32(stack[1]))
	if err == nil {
		err = g.takeOutput(output)
	}
	if err == nil {
		err = g.awaitInput()
	}
	stack[0] = uint64(len(g.input))
	return err
}

// hostInput copies the step's input to the guest's own memory.
func (g *guest) hostInput(_ *extism.CurrentPlugin, stack []uint64) error {
	room, err := g.memory.view(uint32(stack[0]), uint32(len(g.input)))
	copy(room, g.input)
	return err
}

//go:build wasip1

// Raw is a plugin without the kit, so that it can break the ABI, or use its
// blocking form. It obeys the name of the method that is called.
package main

import "strings"

//go:wasmimport extism:host/env input_length
func inputLength() uint64

//go:wasmimport extism:host/env input_load_u8
func inputLoad(offset uint64) uint32

//go:wasmimport extism:host/env alloc
func alloc(length uint64) uint64

//go:wasmimport extism:host/env length
func length(offset uint64) uint64

//go:wasmimport extism:host/env load_u8
func load(offset uint64) uint32

//go:wasmimport extism:host/env store_u8
func store(offset uint64, value uint32)

//go:wasmimport extism:host/env output_set
func outputSet(offset, length uint64)

//go:wasmimport extism:host/user host_call
func hostCall(request uint64) uint64

//go:wasmimport extism:host/user host_step
func hostStep(output, length uint32) uint32

func put(text string) uint64 {
	block := alloc(uint64(len(text)))
	for i := range len(text) {
		store(block+uint64(i), uint32(text[i]))
	}
	return block
}

func ask(request string) string {
	block := hostCall(put(request))
	reply := make([]byte, length(block))
	for i := range reply {
		reply[i] = byte(load(block + uint64(i)))
	}
	return string(reply)
}

func between(text, start, end string) string {
	_, text, _ = strings.Cut(text, start)
	text, _, _ = strings.Cut(text, end)
	return text
}

//go:wasmexport step
func step() int32 {
	input := make([]byte, inputLength())
	for i := range input {
		input[i] = byte(inputLoad(uint64(i)))
	}
	id := between(string(input), `"type":"call","id":`, ",")
	result := func(body string) string {
		return `{"actions":[{"type":"result","call":` + id + `,"body":` + body + `}]}`
	}
	sleep := `{"type":"request","call":` + id + `,"id":1,"method":"sleep","body":{"ms":3600000}}`
	output := result("{}")
	switch between(string(input), `"method":"`, `"`) {
	case "garbage":
		output = "\x00not json"
	case "status":
		return 7
	case "strange-action":
		output = `{"actions":[{"type":"dance"}]}`
	case "same-id":
		output = `{"actions":[` + sleep + "," + sleep + `]}`
	case "wrong-type":
		output = result(`[1]`)
	case "forged-blob":
		output = result(`{"blob":"1","size":5}`)
	case "wild-address":
		hostStep(1<<32-8, 16)
	case "forward":
		output = `{"actions":[{"type":"forward","call":` + id + `,"requests":` +
			between(string(input), `"body":`, `}],"setup"`) + `}]}`
	case "hash":
		output = result(ask(`{"method":"blob.hash","body":{"data":{"text":"abc"}}}`))
	case "doze":
		output = result(ask(`{"method":"sleep","body":{"ms":2500}}`))
	case "sleep-and-clean-up":
		output = result("[" + ask(sleep) + "," + ask(`{"method":"blob.put","body":{"data":{"text":"tidy"}}}`) + "]")
	}
	outputSet(put(output), uint64(len(output)))
	return 0
}

func main() {}

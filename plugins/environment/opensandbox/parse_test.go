package main

import (
	"context"
	"strings"
	"testing"
)

func TestQuantity(t *testing.T) {
	for _, c := range []struct{ resource, value, want string }{
		{"memory", "4Gi", "4Gi"},
		{"memory", "1.5Gi", "1536Mi"},
		{"memory", "1G", "954Mi"},
		{"memory", "512mb", "489Mi"},
		{"memory", "2GiB", "2048Mi"},
		{"memory", "1073741824", "1024Mi"},
		{"memory", "lots", ""},
		{"memory", "4 Gi", ""},
		{"memory", "4Gigs", ""},
		{"memory", "0", ""},
		{"cpu", "0.5", "0.5"},
		{"cpu", "500m", "500m"},
		{"cpu", "-1", ""},
		{"cpu", "2 cores", ""},
		{"gpu", "all", "all"},
		{"gpu", "0.5", ""},
		{"nvidia.com/gpu", "1", "1"},
	} {
		if got, err := quantity(c.resource, c.value); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("quantity(%q, %q) = %q, %v; want %q", c.resource, c.value, got, err, c.want)
		}
	}
}

func FuzzQuantity(f *testing.F) {
	f.Add("1.5Gi")
	f.Add("99999999999999Ti")
	f.Fuzz(func(t *testing.T, value string) {
		got, err := quantity("memory", value)
		if unit := strings.TrimLeft(got, "0123456789"); err == nil && (unit != "Mi" && unit != "Gi" || unit == got) {
			t.Errorf("%q became %q, which the server would take for no limit", value, got)
		}
	})
}

func TestRegistryOf(t *testing.T) {
	for image, want := range map[string]string{
		"python:3.12": "docker.io", "library/python": "docker.io", "images.test/a/b:1": "images.test",
		"localhost/a": "localhost", "host:5000/a": "host:5000", "images.test.example.com/a": "images.test.example.com",
	} {
		if got := registryOf(image); got != want {
			t.Errorf("registryOf(%q) = %q, want %q", image, got, want)
		}
	}
}

func TestEvents(t *testing.T) {
	for stream, want := range map[string]events{
		`{"type":"init","text":"a1"}` + "\n\n" +
			`{"type":"stdout","text":"paddock nocwd"}`: {id: "a1", answer: "nocwd"},
		"\ufeff" +
			`data: {"type":"stdout","text":"paddock /a b\r\n"}`: {answer: "/a b"},
		`{"type":"execution_complete"}`: {
			ended: true,
		},
		`{"type":"error","error":{"evalue":"3","traceback":["exit status 3"]}}`: {
			ended: true, status: 3, cause: "exit status 3",
		},
		`{"type":"error","error":{"evalue":"failed","exit_code":4}}`: {
			ended: true, status: 4, cause: "failed",
		},
		`{"type":"error","error":{"evalue":"fork/exec: no such file"}}`: {
			ended: true, status: -1, cause: "fork/exec: no such file",
		},
		`{"type":"stdout","text":"{\"type\":\"execution_complete\"}"}` + "\n" + `{"type":"execution_compl`: {},
	} {
		var got events
		for line := range strings.Lines(stream) {
			got.add(t.Context(), line)
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", stream, got, want)
		}
	}
}

func TestRefusalLeavesOutTheRequest(t *testing.T) {
	r := parseRefusal(t.Context(), 422,
		`{"detail":[{"loc":["body","timeout"],"msg":"too small","input":{"password":"hunter2"}}]}`)
	if got, want := r.says(), "422: too small at [body timeout]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(`data: {"type":"error","error":{"evalue":"-1","traceback":["signal: killed"]}}`)
	f.Add(`{"detail":[{"msg":1},2]}`)
	f.Add("3,2,aGkK,aG k=")
	f.Fuzz(func(t *testing.T, text string) {
		var e events
		e.add(context.Background(), text)
		says := parseRefusal(context.Background(), 500, text).says() + e.cause + e.stderr
		if len(says) > 2000 || strings.Contains(says, "\n") {
			t.Errorf("unfit for a message: %q", says)
		}
		if res, size, ok := parseAnswer(text); ok && (size < 0 || res.ExitCode < 0 || res.ExitCode > 255) {
			t.Errorf("%q gives the status %d and the size %d", text, res.ExitCode, size)
		}
	})
}

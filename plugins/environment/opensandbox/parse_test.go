package main

import (
	"context"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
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

// FuzzPieces cuts a stream into segments as run.sh would, and expects from them what Cut gives of the whole.
func FuzzPieces(f *testing.F) {
	f.Add(uint8(10), []byte{}, uint8(7))
	f.Add(uint8(10), []byte{}, uint8(30))
	f.Add(uint8(10), []byte{0}, uint8(0))
	f.Add(uint8(11), []byte{3}, uint8(2))
	f.Add(uint8(11), []byte{0, 4, 1}, uint8(2))
	f.Add(uint8(1), []byte{0, 4, 1}, uint8(9))
	f.Fuzz(func(t *testing.T, limit uint8, overshoots []byte, latest uint8) {
		cmd := abi.Command{MaxOutput: int64(limit) + 1}
		s := spool{last: int64(len(overshoots)), latest: int64(latest)}
		var whole []byte
		var segments []string
		grow := func(size int64) {
			for range size {
				whole = append(whole, byte(len(whole)%251))
			}
			segments = append(segments, string(whole[s.total:]))
			s.total += size
		}
		for _, extra := range overshoots {
			s.previous = cmd.MaxOutput + int64(extra)
			grow(s.previous)
		}
		grow(s.latest)

		var got, want string
		for _, p := range s.pieces(cmd.MaxOutput) {
			if p.from < p.to {
				got += segments[p.segment][p.from:p.to]
			}
		}
		kept, _ := cmd.Cut(abi.Data{Bytes: whole})
		for _, part := range append(kept.Parts, kept) {
			text, _ := part.Inline()
			want += text
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// A command can write its own report. No report may make the host fetch more than the cap.
func FuzzReport(f *testing.F) {
	f.Add("exit 3,0 0 0 3 aGkK,0 0 0 0")
	f.Add("exit 0,7 2000 9000 1,0 0 0 5000")
	f.Add("exit 0,1 0 0 1152921504606846975,1 0 1152921504606846975 0")
	f.Fuzz(func(t *testing.T, answer string) {
		const limit = 1000
		r, ok := parseReport(answer)
		for _, s := range r.streams {
			var sum int64
			for _, p := range s.pieces(limit) {
				sum += p.to - p.from
			}
			if ok && (sum < 0 || sum > limit || sum > s.total) {
				t.Errorf("%q asks for %d bytes", answer, sum)
			}
		}
	})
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
	f.Add("0:0:65534:65534:/nonexistent")
	f.Fuzz(func(t *testing.T, text string) {
		var e events
		e.add(context.Background(), text)
		says := parseRefusal(context.Background(), 500, text).says() + e.cause + e.stderr
		if len(says) > 2000 || strings.Contains(says, "\n") {
			t.Errorf("unfit for a message: %q", says)
		}
		if as, _, err := parseAccount(text, "someone", ""); err == nil && (as.uid == nil) != (as.gid == nil) {
			t.Errorf("%q gives only one of uid and gid", text)
		}
	})
}

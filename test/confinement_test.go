package test

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// probeCase is a request, and the code that must refuse it or a part of its reply.
type probeCase struct {
	name, method string
	body         any
	want         any
}

func runProbeCases(t *testing.T, p *plugin.Running, cases []probeCase) (replies string) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			outcomes, err := playProbe(t.Context(), p, probeStep{c.method, c.body})
			pt.Must(t, err)
			got := outcomes[0]
			replies += pt.JSON(got)
			if code, refused := c.want.(abi.Code); refused {
				wantCode(t, got.Error, code)
			} else if got.Error != nil {
				t.Errorf("refused: %v", got.Error)
			} else {
				pt.Contains(t, string(got.Reply), c.want.(string))
			}
		})
	}
	return replies
}

func serveLoopback(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestAPluginReachesOnlyItsOrigins(t *testing.T) {
	t.Parallel()
	const key = "confined-key-5be2a90c"
	var strayed atomic.Int32
	var redirectedKey atomic.Value
	stranger := serveLoopback(t, func(http.ResponseWriter, *http.Request) { strayed.Add(1) })
	second := serveLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		redirectedKey.Store(r.Header.Get("X-Key"))
		_, _ = io.WriteString(w, "second")
	})
	granted := serveLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		switch to := r.FormValue("to"); {
		case to != "":
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		case r.URL.Path == "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
		default:
			w.Header().Set("X-Echo", r.Header.Get("X-Key"))
			_, _ = fmt.Fprintf(w, "right key: %t; you sent %s",
				r.Header.Get("X-Key") == "Bearer "+key, r.Header.Get("X-Key"))
		}
	})
	h := pt.NewHome(t)
	h.Env["OTHER"] = "another-secret-77d1"
	p := startPlugin(t, h, probePackage, abi.Manifest{
		MaxCalls: 8, Params: json.RawMessage(
			`{"properties":{"address":{"type":"string"},"key":{"type":"string","x-secret":true}}}`),
		Capabilities: []abi.Ask{
			{Name: abi.CapHTTP, Why: "-", Param: "address", Secrets: []string{"key"}},
			{Name: abi.CapHTTP, Why: "-", Values: []string{second}},
			{Name: abi.CapExec, Why: "-", Values: []string{"env"}},
		},
	}, pt.Params{"address": granted, "key": key})

	ref := abi.Secret{Name: "param:key"}
	get := func(url string, secret abi.Secret) abi.HTTPRequest {
		return abi.HTTPRequest{
			URL: url, Headers: []abi.Header{{Name: "X-Key", Value: "Bearer ", Secret: secret}}, MaxBytes: 1 << 20,
		}
	}
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte("second")))
	replies := runProbeCases(t, p, []probeCase{
		{"a granted origin gets the key", abi.RequestHTTP, get(granted, ref), "right key: true"},
		{"another port", abi.RequestHTTP, get(stranger, abi.Secret{}), abi.Denied},
		{
			"another scheme", abi.RequestHTTP,
			get(strings.Replace(granted, "http", "https", 1), abi.Secret{}), abi.Denied,
		},
		{
			"the origin as a user name", abi.RequestHTTP,
			get(granted+"@"+strings.TrimPrefix(stranger, "http://"), abi.Secret{}), abi.Denied,
		},
		{"a redirect out", abi.RequestHTTP, get(granted+"?to="+stranger, ref), abi.Denied},
		{"a key to an origin that it is not bound to", abi.RequestHTTP, get(second, ref), abi.Denied},
		{"the installation's key in a header", abi.RequestHTTP, get(granted, abi.InstallationKey), abi.Denied},
		{"a variable in a header", abi.RequestHTTP, get(granted, abi.Variable("OTHER")), abi.Denied},
		{"a download from elsewhere", abi.RequestFileFetch, abi.Fetch{URL: stranger, SHA256: sum}, abi.Denied},
		{
			"a download with another hash", abi.RequestFileFetch, abi.Fetch{URL: granted + "/a.txt", SHA256: sum},
			abi.BadSettings,
		},
		{"a download", abi.RequestFileFetch, abi.Fetch{URL: second + "/b.txt", SHA256: sum}, "b.txt"},
		{"a redirect within the grant", abi.RequestHTTP, get(granted+"?to="+second, ref), "second"},
		{"an endless body", abi.RequestHTTP, get(granted+"/endless", ref), abi.TooLarge},
		{
			"a line break in a header", abi.RequestHTTP,
			abi.HTTPRequest{URL: granted, Headers: []abi.Header{{Name: "A", Value: "b\r\nC: d"}}}, abi.Invalid,
		},
		{"reveal", abi.RequestSecretReveal, ref, abi.Denied},
		{
			"a key in a program's variables", abi.RequestExecRun,
			abi.Process{Argv: []string{"env"}, SecretEnv: map[string]abi.Secret{"K": ref}}, abi.Denied,
		},
		{"a key as an HMAC key", abi.RequestBlobHash, abi.BlobHash{Data: abi.Text("x"), Key: ref}, `"hex"`},
	})
	if strayed.Load() != 0 || redirectedKey.Load() != "" {
		t.Errorf("%d requests strayed, and a redirect carried the key as %q", strayed.Load(), redirectedKey.Load())
	}
	if strings.Contains(replies, key) {
		t.Errorf("the plugin saw the key: %s", replies)
	}
}

func TestAPluginReachesOnlyItsFilesAndPrograms(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	data, outside := filepath.Dir(h.Write("data/inside.txt", "inside")), h.Write("data-private/outside.txt", "outside")
	pt.Must(t, os.Symlink(outside, filepath.Join(data, "absolute")))
	pt.Must(t, os.Symlink("../data-private", filepath.Join(data, "relative")))
	pt.Must(t, os.Symlink("inside.txt", filepath.Join(data, "near")))
	h.Env["SHOWN"], h.Env["UNSHOWN"] = "yes", "no"
	p := startPlugin(t, h, probePackage, abi.Manifest{MaxCalls: 8, Capabilities: []abi.Ask{
		{Name: abi.CapFile, Why: "-", Values: []string{data}},
		{Name: abi.CapExec, Why: "-", Values: []string{"env"}, Variables: []string{"SHOWN"}},
		{Name: abi.CapVariable, Why: "-", Values: []string{"SHOWN"}},
	}}, nil)

	at := func(name string) abi.Path { return abi.Path{Path: data + "/" + name} }
	runProbeCases(t, p, []probeCase{
		{"a granted file", abi.RequestFileRead, at("inside.txt"), `"inside"`},
		{"a link within", abi.RequestFileRead, at("near"), `"inside"`},
		{"a missing file", abi.RequestFileRead, at("none"), abi.NotFound},
		{"a neighbour with the same prefix", abi.RequestFileRead, abi.Path{Path: outside}, abi.Denied},
		{"dot dot", abi.RequestFileRead, at("../data-private/outside.txt"), abi.Denied},
		{"an absolute link out", abi.RequestFileRead, at("absolute"), abi.Denied},
		{"a relative link out", abi.RequestFileList, at("relative"), abi.Denied},
		{"records through a link", abi.RequestFileRecords, at("absolute"), abi.Denied},
		{"a digest through a link", abi.RequestFileDigest, at("relative/outside.txt"), abi.Denied},
		{
			"writing where it may read", abi.RequestFileWrite,
			abi.Files{Files: []abi.File{{Path: at("new").Path}}}, abi.Denied,
		},
		{
			"removing where it may read", abi.RequestFileRemove,
			abi.Paths{Paths: []string{at("inside.txt").Path}}, abi.Denied,
		},
		{
			"a granted program, with only its variables", abi.RequestExecRun, abi.Process{Argv: []string{"env"}},
			`"stdout":{"text":"SHOWN=yes\n"}`,
		},
		{"another program", abi.RequestExecRun, abi.Process{Argv: []string{"sh", "-c", "true"}}, abi.Denied},
		{
			"another program of the same name", abi.RequestExecSpawn,
			abi.Process{Argv: []string{data + "/env"}}, abi.Denied,
		},
		{"a granted variable", abi.RequestSecretStat, abi.Variable("SHOWN"), ""},
		{"another variable", abi.RequestSecretStat, abi.Variable("UNSHOWN"), abi.Denied},
		{"a sandbox", abi.RequestSandboxExec, abi.SandboxExec{}, abi.Denied},
		{"a model", abi.RequestModelSend, abi.ModelSend{}, abi.Denied},
		{"the solution", abi.RequestSolve, nil, abi.Denied},
		{"an unknown method", "teleport", nil, abi.Unsupported},
		// The next case names this one's blob.
		{"a blob", abi.RequestBlobPut, abi.BlobPut{Data: abi.Text(strings.Repeat("x", 3*abi.MaxInline))}, `"blob"`},
		{"another call's blob", abi.RequestBlobRead, "$LAST", abi.Denied},
	})

	outcomes, err := playProbe(t.Context(), p, probeStep{Do: "snoop"})
	pt.Must(t, err)
	if got := outcomes[0]; string(got.Reply) != "[]" || got.Error == nil {
		t.Errorf("WASI gave the variables %s, and listing / gave the error %v", got.Reply, got.Error)
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	address := serveLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "one\r\n\n"+strings.Repeat("x", 100_000)+"\nlast")
		if r.URL.Path == "/cut" {
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	})
	p := startPlugin(t, pt.NewHome(t), probePackage, abi.Manifest{
		MaxCalls: 8, Capabilities: []abi.Ask{{Name: abi.CapHTTP, Why: "-", Values: []string{address}}},
	}, nil)
	for _, c := range []struct {
		path, stream string
		bytes        int64
		want         string
	}{
		{"/", abi.StreamLines, 0, "3 0 100000 4 end"},
		{"/cut", abi.StreamLines, 0, "3 0 100000 unreachable"},
		{"/", abi.StreamChunks, 60_000, "60000 40011 end"},
	} {
		steps := []probeStep{{abi.RequestHTTP, abi.HTTPRequest{URL: address + c.path, Stream: c.stream}}}
		for range 6 {
			steps = append(steps, probeStep{abi.RequestHTTPNext, abi.StreamNext{Stream: "$STREAM", Bytes: c.bytes}})
		}
		outcomes, err := playProbe(t.Context(), p, steps...)
		pt.Must(t, err)
		got := ""
		for _, o := range outcomes[1:] {
			if o.Error != nil {
				got += string(o.Error.Code)
				break
			}
			var batch abi.StreamBatch
			pt.Must(t, json.Unmarshal(o.Reply, &batch))
			for _, item := range batch.Items {
				got += fmt.Sprint(item.Len(), " ")
			}
			if batch.End {
				got += "end"
				break
			}
		}
		if got != c.want {
			t.Errorf("%s as %s gave %q, want %q", c.path, c.stream, got, c.want)
		}
	}
}

func TestTheOperatorsProxyAndCertificates(t *testing.T) {
	t.Parallel()
	private := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "private")
	}))
	private.Config.ErrorLog = log.New(io.Discard, "", 0)
	private.StartTLS()
	defer private.Close()
	proxy := serveLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "proxied to ", r.Host)
	})
	h := pt.NewHome(t)
	m := abi.Manifest{
		MaxCalls:     8,
		Capabilities: []abi.Ask{{Name: abi.CapHTTP, Why: "-", Values: []string{private.URL, "http://*.localhost"}}},
	}

	runProbeCases(t, startPlugin(t, h, probePackage, m, nil), []probeCase{
		{"an unknown authority", abi.RequestHTTP, abi.HTTPRequest{URL: private.URL}, abi.BadSettings},
	})
	ca := h.Write("ca.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw})))
	h.WriteConfig(
		pt.JSON(pt.Params{"http": pt.Params{"ca_files": []string{ca}, "proxy": proxy, "no_proxy": "none.localhost"}}))
	runProbeCases(t, startPlugin(t, h, probePackage, m, nil), []probeCase{
		{"the operator's authority", abi.RequestHTTP, abi.HTTPRequest{URL: private.URL}, "private"},
		{"the operator's proxy", abi.RequestHTTP, abi.HTTPRequest{URL: "http://a.localhost"}, "proxied to a.localhost"},
		{"a name that only ends alike", abi.RequestHTTP, abi.HTTPRequest{URL: "http://alocalhost"}, abi.Denied},
	})
}

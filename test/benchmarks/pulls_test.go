package benchmarks

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// registry has one image under every name. It counts how often the image's configuration was fetched.
func registry(t *testing.T) (host string, pulls *atomic.Int32) {
	layer, err := exec.Command("docker", "run", "--rm", "--network=none", pt.BusyboxImage(t),
		"tar", "-c", "bin", "etc/passwd", "root", "tmp").Output()
	pt.Must(t, err)
	blobs := map[string]string{}
	add := func(kind, content string) pt.Params {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
		blobs[digest] = content
		return pt.Params{"mediaType": "application/vnd.oci.image." + kind, "digest": digest, "size": len(content)}
	}
	files := add("layer.v1.tar", string(layer))
	config := add("config.v1+json", pt.JSON(pt.Params{
		"os": "linux", "architecture": runtime.GOARCH, "config": pt.Params{"Env": []string{"PATH=/bin"}},
		"rootfs": pt.Params{"type": "layers", "diff_ids": []any{files["digest"]}},
	}))
	const kind = "application/vnd.oci.image.manifest.v1+json"
	manifest := pt.JSON(pt.Params{"schemaVersion": 2, "mediaType": kind, "config": config, "layers": []any{files}})

	pulls = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content := blobs[path.Base(r.URL.Path)]
		if strings.Contains(r.URL.Path, "/manifests/") {
			content = manifest
			w.Header().Set("Content-Type", kind)
		}
		if path.Base(r.URL.Path) == config["digest"] {
			pulls.Add(1)
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		_, _ = io.WriteString(w, content)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), pulls
}

func TestRemoveImagesRemovesOnlyWhatTheRunPulled(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("docker").Choice()
	host, pulls := registry(t)
	image := host + "/task:1"
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", image).Run() })
	writeTask(t, h, "a", files{"task.toml": "[environment]\ndocker_image = '" + image + "'"})

	for _, c := range []struct {
		name          string
		removes, left bool
		pulls         int32
	}{
		{"after its last trial", true, false, 1},
		{"not by default", false, true, 1},
		{"not one that was there", true, true, 0},
	} {
		req := harborRequest(h, env, pt.Params{"remove_images": c.removes})
		req.Attempts, req.Concurrency = 2, 1
		wantTrial(t, c.name, h.Run(req).Trial("a"), "1")
		left := exec.Command("docker", "image", "inspect", image).Run() == nil
		if n := pulls.Swap(0); left != c.left || n != c.pulls {
			t.Errorf("%s: pulled %d times, and left: %v", c.name, n, left)
		}
	}
}

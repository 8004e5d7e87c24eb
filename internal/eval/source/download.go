package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/network"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/config/document"
)

const (
	maxDownload = 4 << 30
	idleLimit   = time.Minute
	// maxFutile is how many tries in a row may bring nothing.
	maxFutile = 4
)

// request is for one file. The client drops the token at a redirect to another site.
type request struct{ url, token, sha256 string }

// refusal is a reply that trying again would not change.
type refusal int

func (r refusal) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(r), http.StatusText(int(r)))
}

// download returns the file's SHA-256. What it has so far outlasts a failure, and the process.
func (j job) download(ctx context.Context, r request, name string) (sum string, err error) {
	partial, err := os.OpenFile(filepath.Join(j.dir, "partial"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { _ = partial.Close() }()
	j.Log.Info().Msgf("downloading %s, once", r.url)
	pauses := wait.Backoff{First: 200 * time.Millisecond, Max: 5 * time.Second}
	for futile, most := 1, int64(0); ; futile++ {
		if err = j.extend(ctx, r, partial); err == nil {
			break
		}
		if size, _ := partial.Seek(0, io.SeekEnd); size > most {
			futile, most = 1, size
		}
		_, isRefusal := errors.AsType[refusal](err)
		if isRefusal || errors.Is(err, abi.TooLarge) || futile == maxFutile || !pauses.Sleep(ctx, futile) {
			return "", fmt.Errorf("download %s: %w", r.url, cmp.Or(ctx.Err(), err))
		}
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(partial, 0, maxDownload)); err != nil {
		return "", err
	}
	if sum = hex.EncodeToString(hash.Sum(nil)); r.sha256 != "" && !strings.EqualFold(sum, r.sha256) {
		return "", errors.Join(fmt.Errorf("the SHA-256 of %s is %s, and should be %s", r.url, sum, r.sha256),
			os.Remove(partial.Name()))
	}
	return sum, errors.Join(partial.Sync(), os.Rename(partial.Name(), name))
}

// extend asks for the rest of a file if the server can tell that it has not changed, and else for all of it.
func (j job) extend(ctx context.Context, r request, partial *os.File) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := network.Watch(idleLimit, cancel)
	defer watchdog.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept-Encoding", "identity") // so that positions and the hash are the file's
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	versionFile := partial.Name() + ".version"
	version, _ := os.ReadFile(versionFile) // with none, it starts again
	had, _ := partial.Seek(0, io.SeekEnd)
	if had > 0 && len(version) > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", had))
		req.Header.Set("If-Range", string(version))
	}
	res, err := (&http.Client{Transport: j.Transport}).Do(req)
	if err != nil {
		return withoutAddress(err)
	}
	defer func() { _ = res.Body.Close() }()

	isRest := strings.HasPrefix(res.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", had))
	switch status := res.StatusCode; {
	case status == http.StatusPartialContent && isRest:
	case status == http.StatusOK:
		had, version = 0, []byte(cmp.Or(res.Header.Get("ETag"), res.Header.Get("Last-Modified")))
		if err := cmp.Or(partial.Truncate(0), os.WriteFile(versionFile, version, 0o600)); err != nil {
			return err
		}
	case status == http.StatusPartialContent || status == http.StatusRequestedRangeNotSatisfiable:
		return cmp.Or(partial.Truncate(0), errors.New("the server cannot resume it"))
	case status >= 500 || status == http.StatusTooManyRequests:
		return errors.New(refusal(status).Error())
	default:
		return refusal(status)
	}
	meter := &meter{job: j, done: had, total: had + res.ContentLength, told: time.Now()}
	if meter.total > maxDownload {
		return errTooLarge
	}
	_, err = io.Copy(io.MultiWriter(meter, partial), watchdog.Reader(res.Body))
	return err
}

// withoutAddress drops one that a redirect may have signed.
func withoutAddress(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

var errTooLarge = abi.Errorf(abi.TooLarge, "it is larger than the limit of %d GiB", maxDownload>>30)

// meter tells of a download's progress, and holds it to the limit.
type meter struct {
	job
	done, total int64
	told        time.Time
}

func (m *meter) Write(p []byte) (int, error) {
	if m.done += int64(len(p)); m.done > maxDownload {
		return 0, errTooLarge
	}
	if time.Since(m.told) > 3*time.Second {
		of := ""
		if m.told = time.Now(); m.total >= m.done {
			of = fmt.Sprintf(" of %.1f", float64(m.total)/1e6)
		}
		m.Log.Info().Msgf("downloaded %.1f%s MB", float64(m.done)/1e6, of)
	}
	return len(p), nil
}

// readJSON downloads a file, and decodes it.
func (j job) readJSON(ctx context.Context, r request, v any) error {
	name := filepath.Join(j.dir, "index")
	if _, err := j.download(ctx, r, name); err != nil {
		return err
	}
	defer func() { _ = os.Remove(name) }()
	return decodeFile(name, r.url, v)
}

func decodeFile(name, shown string, v any) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	text, err := document.Decode(f)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(text, document.MaxData)).Decode(v)
	}
	return document.In(shown, err)
}

// huggingFace fetches one file of a data set. It heeds the variables that the hub's own client does.
func (j job) huggingFace(ctx context.Context, s *config.Source, name string) (err error) {
	hub := strings.TrimSuffix(cmp.Or(j.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	token := strings.TrimSpace(j.Getenv("HF_TOKEN"))
	secret.Register(token)
	if !isCommit(s.Revision) {
		var revision struct{ SHA string }
		address := hub + "/api/datasets/" + s.HuggingFace + "/revision/" + url.PathEscape(cmp.Or(s.Revision, "main"))
		err = j.readJSON(ctx, request{url: address, token: token}, &revision)
		if err == nil && !isCommit(revision.SHA) {
			err = fmt.Errorf("%s names no commit", address)
		}
		s.Revision = revision.SHA
	}
	if err == nil {
		file := (&url.URL{Path: s.Path}).EscapedPath()
		r := request{hub + "/datasets/" + s.HuggingFace + "/resolve/" + s.Revision + "/" + file, token, s.SHA256}
		s.SHA256, err = j.download(ctx, r, name)
	}
	if errors.Is(err, refusal(http.StatusUnauthorized)) || errors.Is(err, refusal(http.StatusForbidden)) {
		return fmt.Errorf("%w; if the data set is gated, accept its terms at %s/datasets/%s, and set HF_TOKEN",
			err, hub, s.HuggingFace)
	}
	return err
}

func isCommit(s string) bool { return len(s) == 40 && strings.Trim(s, "0123456789abcdef") == "" }

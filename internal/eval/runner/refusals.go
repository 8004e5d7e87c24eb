package runner

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// fileRefusals lists what the proxy and the relay have refused a trial.
const (
	fileRefusals = "refused.log"
	maxRefusals  = 1000
)

// refusals is a try's [fileRefusals].
type refusals struct {
	mu    sync.Mutex
	lines int
}

// refused adds to the trial's log of refusals. The operator hears once of one that a setting would lift.
func (y *try) refused(why error) {
	if errors.Is(why, sandbox.ErrPrivate) && !y.run.toldOfPrivate.Swap(true) {
		y.logAt(zerolog.WarnLevel, "proxy").Msg(why.Error())
	}
	y.refusals.mu.Lock()
	defer y.refusals.mu.Unlock()
	line := time.Now().UTC().Format(time.RFC3339) + " " + secret.Mask(why.Error()) + "\n"
	var file *os.File
	var err error
	switch y.refusals.lines++; {
	case y.refusals.lines > maxRefusals+1:
		return
	case y.refusals.lines == 1:
		file, err = y.files.create(fileRefusals)
	case y.refusals.lines > maxRefusals:
		line = "Further refusals are left out.\n"
		fallthrough
	default:
		file, err = os.OpenFile(y.files.path(fileRefusals), os.O_WRONLY|os.O_APPEND, 0)
	}
	if err == nil {
		_, err = io.WriteString(file, line)
		err = errors.Join(err, file.Close())
	}
	y.files.note(err)
}

// seal keeps the log as it is, for the try's directory is about to be recorded, and may be moved.
func (r *refusals) seal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = maxRefusals + 1
}

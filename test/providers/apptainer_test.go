package providers

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// archived builds an image with Docker, and returns its name for Apptainer.
func archived(t *testing.T, h *pt.Home, steps string) string {
	file := filepath.Join(h.Dir, "image.tar")
	cmd := exec.Command("sh", "-ec", `id=$(docker build --quiet -); docker save --output "$0" "$id"`, file)
	cmd.Stdin = strings.NewReader("FROM " + pt.BusyboxImage(t) + "\n" + steps)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return "docker-archive:" + file
}

func TestApptainerKeepsTheHostOutAndTheImageAsItIs(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("apptainer")
	h.Env["HOME"], h.Env["APPTAINERENV_LEAK"], h.Env["APPTAINER_BIND"] = h.Dir, "yes", h.Dir
	h.Env["https_proxy"] = "http://leak.invalid"
	h.Write("secret", "mine")
	env.Params["image_dir"], env.Params["image"] = h.Dir+"/images", archived(t, h, `WORKDIR /app
		ENV A="x \$HOME y" LANG=C.UTF-8
		ENTRYPOINT ["/bin/sh", "-c", "echo $PWD >/tmp/entry; exec \"$@\"", "sh"]`)
	p := h.Provider(env.Choice())
	spec := p.DefaultSpec()
	spec.ImageWorkdir, spec.Proxied = true, true
	box, err := p.Create(t.Context(), spec)
	pt.Must(t, err)
	expect(t, box, `echo "$A" $LANG $PWD $HOME $(id -u) $(cat /tmp/entry); ls -A /tmp /root`,
		"x $HOME y C.UTF-8 /app /root 0 /app\n/root:\n\n/tmp:\nentry")
	expect(t, box, `env | grep -i 'leak\|apptainer\|singularity\|paddock'; ls `+h.Dir, "")
	expect(t, box, `grep -c localhost /etc/hosts`, "2")
	expect(t, box, `mount -o remount,bind,rw /.paddock/paddockd && echo remounted
		chmod 755 /.paddock/paddockd && echo daemon; chmod 666 /dev/null && echo device
		true >>/proc/sys/kernel/core_pattern && echo kernel; echo x >/dev/null || echo broken`, "")
	expect(t, box, `head -c 100000000 /dev/zero >/tmp/big && rm /bin/ls && echo written`, "written")
	expect(t, pt.Box(t, p), `ls /tmp`, "entry")

	// Apptainer's own helpers hold the layer open.
	holders := func() string {
		const search = `grep -l "$0" /proc/[0-9]*/mountinfo 2>/dev/null`
		found, _ := exec.Command("sh", "-c", search, filepath.Base(box.Handle)).Output()
		return string(found)
	}
	if holders() == "" {
		t.Error("no process is seen to have the sandbox's mounts")
	}
	pt.Must(t, box.Destroy(t.Context()))
	await(t, "the helpers to end", func() bool { return holders() == "" })

	for _, name := range []string{h.Dir, "docker-archive:/etc/passwd", "../secret.sif", h.Dir + "/images/../a.sif"} {
		_, err = p.Create(t.Context(), abi.SandboxSpec{Image: name})
		wantError(t, err, abi.StartFailed, "not in image_dir")
	}
}

func TestApptainerConvertsOnceForAllWhoShareADirectory(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("apptainer")
	program := h.Write("logged", "#!/bin/sh\necho \"$2\" >>\"$0.log\"; exec apptainer \"$@\"\n")
	pt.Must(t, os.Chmod(program, 0o755))
	env.Params["program"], env.Params["image_dir"] = program, h.Dir+"/images"
	env.Params["image"] = archived(t, h, "ENV A=b")
	builds := func() int {
		log, err := os.ReadFile(program + ".log")
		pt.Must(t, err)
		return strings.Count(string(log), "build\n")
	}
	expect(t, pt.Box(t, h.Provider(env.Choice())), "echo $A", "b")
	once := builds()

	// What a process that was killed in the middle has left.
	made, err := filepath.Glob(h.Dir + "/images/*")
	pt.Must(t, err)
	pt.Must(t, os.Rename(made[0], made[0]+".lock"))
	pt.Must(t, os.Chtimes(made[0]+".lock", time.Time{}, time.Now().Add(-time.Hour)))
	expect(t, pt.Box(t, h.Provider(env.Choice())), "echo $A", "b")
	pt.Must(t, os.RemoveAll(made[0]))

	var machines sync.WaitGroup
	for range 3 {
		p := pt.NewHome(t).Provider(env.Choice())
		machines.Go(func() { expect(t, pt.Box(t, p), "echo $A", "b") })
	}
	if machines.Wait(); builds() != 3*once {
		t.Errorf("three rounds took %d builds, and one takes %d", builds(), once)
	}

	directory := h.Dir + "/unpacked"
	pt.Must(t, exec.Command("apptainer", "build", "--sandbox", directory, env.Params["image"].(string)).Run())
	for _, image := range []string{made[0] + "/image", directory} {
		env.Params["image"] = image
		expect(t, pt.Box(t, h.Provider(env.Choice())), "ls /new; : >/new && echo $A", "b")
	}
}

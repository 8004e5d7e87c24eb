package plugins_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const sshd = "/usr/sbin/sshd"

// startSSH serves ssh on loopback with keys of its own, and returns a client's config file.
func startSSH(t *testing.T, h *paddocktest.Home) string {
	if _, err := os.Stat(sshd); err != nil || runtime.GOOS != "linux" {
		t.Skip("needs Linux and OpenSSH's server")
	}
	if _, err := os.Stat("/run/sshd"); err != nil && os.Getuid() == 0 {
		t.Skip("as root, sshd needs the directory /run/sshd")
	}
	at := func(name string) string { return filepath.Join(h.Dir, name) }
	for _, key := range []string{"host_key", "user_key", "stranger_key"} {
		paddocktest.Must(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", at(key)).Run())
	}
	config := h.Write("sshd_config", fmt.Sprintf("HostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nUsePAM no\n"+
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"+
		"KexAlgorithms curve25519-sha256\n", at("host_key"), at("user_key.pub")))
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	paddocktest.Must(t, err)
	t.Cleanup(func() { paddocktest.Must(t, listener.Close()) })
	// Each connection gets an sshd, as under inetd, so there is no race for the port.
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			socket, err := conn.File()
			server := exec.Command(sshd, "-i", "-f", config, "-E", at("sshd.log"))
			server.Stdin, server.Stdout = socket, socket
			if err == nil {
				err = server.Start()
			}
			if err = errors.Join(err, socket.Close(), conn.Close()); err != nil {
				t.Error(err)
				return
			}
			go func() { _ = server.Wait() }() // its status says only how the client left
		}
	}()

	hostKey, err := os.ReadFile(at("host_key.pub"))
	paddocktest.Must(t, err)
	return h.Write("ssh_config", fmt.Sprintf("Host worker\n IdentityFile %s\nHost stranger\n IdentityFile %s\n"+
		"Host *\n HostName 127.0.0.1\n Port %d\n HostKeyAlias test\n UserKnownHostsFile %s\n IdentitiesOnly yes\n"+
		" IdentityAgent none\n",
		at("user_key"), at("stranger_key"), listener.Addr().(*net.TCPAddr).Port,
		h.Write("known_hosts", "test "+string(hostKey))))
}

func TestSSHExample(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h := paddocktest.NewHome(t)
	root := filepath.Join(h.Dir, "it's a $root")
	h.WriteConfig(paddocktest.JSON(map[string]any{"environments": map[string]any{"ssh": paddocktest.Params{
		"host": "worker", "config_file": startSSH(t, h), "root": root,
	}}}))
	h.Exec(0, "plugin", "build", filepath.Join(paddocktest.Root(), "examples", "ssh"), "-o", "ssh.wasm")
	h.Exec(0, "plugin", "install", "ssh.wasm", "--yes")

	t.Log(h.Exec(0, "plugin", "check", "env", "ssh").Stdout)
	paddocktest.Contains(t, h.Exec(0, "run", "tasks", "oracle", "--env", "ssh", "--json").Stdout, `"mean": 1`)
	if left, err := os.ReadDir(root); err != nil || len(left) > 0 {
		t.Errorf("left on the machine: %v, %v", left, err)
	}
	paddocktest.Contains(t, h.Exec(2, "run", "tasks", "oracle", "--env", "ssh", "--env-params",
		`{"host":"stranger"}`).Stderr, "Permission denied")
	paddocktest.Contains(t, h.Exec(2, "run", "tasks", "oracle", "--env", "ssh", "--env-params",
		`{"host":"-oOption=value"}`).Stderr, "host (from --env-params)")
}

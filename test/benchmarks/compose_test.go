package benchmarks

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const composeFile = "environment/docker-compose.yaml"

func TestAComposeFileOfMainAloneNeedsNoDocker(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Env["STABLE_KEY"] = "hay-8c1f0b7e55a1c9d2"
	writeTask(t, h, "a", files{
		"task.toml": "[environment.env]\nOWN = 'toml'", "environment/.env": "export DOT='a b'\n",
		"environment/more.env": "# no\nFILED=1 # yes\n",
		composeFile: `services:
  main:
    command: [sh, -c, sleep infinity]
    working_dir: /srv
    env_file: more.env
    volumes: ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]
    environment: {OWN: file, N: 3.10, ALL: "$$x $OWN ${DOT:+$DOT} ${HOME-none}",
      KEY: "${STABLE_KEY}", HOME2: "${HOME:-no}"}`,
		"tests/test.sh": passIf(`[ "$PWD $OWN $N $FILED $ALL ${#KEY} $HOME2" = ` +
			`'/srv toml 3.10 1 $x toml a b none 20 no' ]`),
	})
	env := h.Use("opensandbox").Choice()
	wantRefusal(t, h, harborRequest(h, env, nil), "it asks for your variable STABLE_KEY")
	wantTrial(t, "a", h.Run(harborRequest(h, env, pt.Params{"host_variables": []string{"STABLE_KEY"}})).Trial("a"), "1")

	for text, want := range map[string]string{
		"services: {db: {image: x}}":                              "lacks the feature services",
		"services: {main: {pid: host}}":                           "it needs Compose's pid",
		"services: {db: {build: ../..}}":                          "a build from outside the task",
		"services: {db: {image: x, depends_on: [db]}}":            "services.db: its depends_on leads in a circle",
		"services: {db: {image: x, mem_limit: lots}}":             `services.db.mem_limit: expected a size`,
		"services: {db: {image: '${TAG:?}'}}":                     "needs your variable TAG",
		"services: {db: {image: x, network_mode: 'container:a'}}": "network_mode",
	} {
		writeTask(t, h, "a", files{composeFile: text})
		wantRefusal(t, h, harborRequest(h, env, nil), want)
	}
}

func TestADataSetHasNoAuthorityOverDocker(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("docker")
	outside := h.Write("outside/note", "mine")
	for key, want := range map[string]string{
		"volumes: ['/:/host']":      "tasks_may=mount_host_paths",
		"volumes: ['../../..:/up']": "tasks_may=mount_host_paths",
		"privileged: true":          "tasks_may=have_privileges", "cap_add: [SYS_ADMIN]": "tasks_may=have_privileges",
		"network_mode: host": "tasks_may=use_host_network", "ports: [80]": "tasks_may=publish_ports",
		"volumes: [{type: volume, source: a/b, target: /a}]": "cannot name",
	} {
		writeTask(t, h, "a", files{composeFile: "services: {main: {" + key + "}}"})
		wantRefusal(t, h, harborRequest(h, env.Choice(), nil), "task a", want)
	}

	writeTask(t, h, "a", files{
		composeFile:     "services: {main: {volumes: ['" + outside + ":/note:ro']}}",
		"tests/test.sh": passIf("grep mine /note && ! touch /note"),
	})
	env.Params["tasks_may"] = []string{"mount_host_paths"}
	wantTrial(t, "with consent", h.Run(harborRequest(h, env.Choice(), nil)).Trial("a"), "1")

	writeTask(t, h, "a", files{composeFile: "services: {main: {volumes: ['./link:/a']}}"})
	pt.Must(t, os.Symlink(filepath.Dir(outside), filepath.Join(h.Dir, "set/a/environment/link")))
	wantRefusal(t, h, harborRequest(h, env.Choice(), nil), "link")
}

const stable = `services:
  main: {networks: [yard], volumes: ["shared:/shared", "./one.txt:/etc/one.txt"], depends_on: [gate]}
  gate:
    build: {context: gate, dockerfile: Gate, args: {WORD: open}}
    networks: {yard: {aliases: [door]}, back: }
    volumes: ["shared:/shared", "${HOST_ARTIFACTS_PATH}:/out"]
    healthcheck: {test: curl -s localhost:81, interval: 300ms, retries: 200}
  vault: {image: IMAGE, networks: [back], command: sleep 600}
networks: {yard: , back: {internal: true}}
volumes: {shared: }`

func writeStable(t *testing.T, h *pt.Home, id string, more files) {
	all := files{
		composeFile: strings.ReplaceAll(stable, "IMAGE", pt.Image(t)), "environment/one.txt": "1",
		"environment/gate/Gate": "FROM " + pt.Image(t) + "\nARG WORD\nRUN echo $WORD >/word\n" +
			"CMD echo gate >/shared/a; echo log >/out/a; exec python3 -m http.server 81",
	}
	maps.Copy(all, more)
	writeTask(t, h, id, all)
}

// leftOf returns the containers, volumes and networks that Docker has of a sandbox.
func leftOf(t *testing.T, handle string) string {
	filter := " --quiet --filter name=" + handle + "; "
	line := "docker ps --all" + filter + "docker volume ls" + filter + "docker network ls" + filter
	left, err := exec.Command("sh", "-ec", line).Output()
	pt.Must(t, err)
	return string(left)
}

func TestServices(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	// This stands for all that is outside: the containers' gateway is the machine that runs the test.
	outside, err := net.Listen("tcp4", ":0")
	pt.Must(t, err)
	go func() { _ = http.Serve(outside, http.NotFoundHandler()) }()
	defer func() { _ = outside.Close() }()
	reaches := fmt.Sprintf(`curl -s -m 2 --noproxy '*' "$(getent hosts main | cut -d. -f1-3).1:%d"`,
		outside.Addr().(*net.TCPAddr).Port)
	const together = `[ "$(curl -s door:81/word | cat - /shared/a /logs/artifacts/a /etc/one.txt | tr -d '\n')" = ` +
		`opengatelog1 ] && ! getent hosts vault && [ -e /ok ]`
	for id, c := range map[string][2]string{
		"public":  {"", reaches},
		"closed":  {"[environment]\nnetwork_mode = 'no-network'", "! " + reaches},
		"changes": {"[agent]\nnetwork_mode = 'no-network'", "! " + reaches},
	} {
		writeStable(t, h, id,
			files{"task.toml": c[0], "instruction.md": c[1] + " && touch /ok", "tests/test.sh": passIf(together)})
	}
	writeTask(t, h, "crashes", files{
		"task.toml":      "artifacts = [{source = '/n', service = 'db'}]\n[verifier]\nenvironment_mode = 'separate'",
		"instruction.md": "touch /shared/end; while getent hosts db; do sleep 0.2; done",
		"tests/test.sh":  passIf("[ -e /n ]"),
		composeFile: "services:\n  main: {volumes: ['s:/shared']}\n  db: {image: " + pt.Image(t) +
			", volumes: ['s:/shared'], " +
			"command: [sh, -c, 'touch /n; until [ -e /shared/end ]; do sleep 0.1; done']}",
	})
	writeTask(t, h, "broken", files{
		composeFile: "services: {db: {image: " + pt.Image(t) + `, command: sh -c "echo no hay; exit 3", ` +
			"healthcheck: {test: 'false', interval: 200ms}}}",
	})
	env := h.Use("docker")
	o := h.Run(byShell(harborRequest(h, env.Choice(), nil)))
	for id, want := range map[string]string{
		"public": "1", "closed": "1", "changes": "1", "crashes": "0 separate_verifier",
		"broken": "start_failed...db has exited with the status 3: no hay",
	} {
		wantTrial(t, id, o.Trial(id), want)
	}
	again := h.Run(regrading(o, env))
	wantTrial(t, "shared", again.Trial("public"), "not_regradable...the service gate")
	wantTrial(t, "apart", again.Trial("crashes"), "not_regradable...nothing is saved of the service db")
	if left, err := h.Provider(env.Choice()).List(t.Context(), nil); len(left) > 0 || err != nil {
		t.Errorf("left: %v, %v", left, err)
	}
}

// The run is killed before its main container is made, and again once all is up.
func TestServicesAreSweptAfterAKill(t *testing.T) {
	t.Parallel()
	for _, check := range []string{"false", "true"} {
		h := pt.NewHome(t)
		env := h.Use("docker")
		writeTask(t, h, "a", files{"solution/solve.sh": "sleep 600", composeFile: fmt.Sprintf(`services:
  db: {image: %s, command: sleep 600, volumes: [/data], healthcheck: {test: '%s', interval: 200ms, retries: 9999}}
  web: {image: %[1]s, command: sleep 600, depends_on: {db: {condition: service_healthy}}}
  main: {depends_on: [web]}`, pt.Image(t), check)})
		run := h.Command(append([]string{"run", "harbor", "oracle", "-B", "dataset=set"}, env.Flags()...)...)
		pt.Must(t, run.Start())
		provider, handle := h.Provider(env.Choice()), ""
		parts := map[string]int{"false": 4, "true": 5}[check]
		for tries := 0; handle == "" || len(strings.Fields(leftOf(t, handle))) < parts; tries++ {
			listed, err := provider.List(t.Context(), nil)
			if err != nil || tries == 1000 {
				t.Fatalf("it never started: %v", err)
			}
			if time.Sleep(100 * time.Millisecond); len(listed) == 1 {
				handle = listed[0].Handle
			}
		}
		pt.Must(t, run.Process.Kill())
		_ = run.Wait()
		pt.Contains(t, h.Exec(0, append([]string{"gc"}, env.Flags()...)...).Stdout, "destroyed 1 sandbox")
		if left := leftOf(t, handle); left != "" {
			t.Errorf("these are left: %s", left)
		}
	}
}

package conformance

import "github.com/paddock-run/paddock/abi"

// checkServices has one service that fills a volume and ends, and one that the sandbox awaits.
func checkServices(t *trial) {
	t.need(abi.FeatureServices)
	shared := []abi.Mount{{Type: abi.MountVolume, Source: "shared", Path: "/shared"}}
	on := []abi.Membership{{Network: "default"}}
	box := t.create(func(spec *abi.SandboxSpec) {
		service := func(name, line string) abi.Service {
			return abi.Service{
				Name: name, Image: spec.Image, Entrypoint: []string{"/bin/sh", "-c", line}, User: "0", Mounts: shared,
				Networks: on, Env: map[string]string{"WORD": name},
			}
		}
		filler := service("filler", "echo $WORD >/shared/a")
		server := service("server", "sleep 1; echo $WORD >>/shared/a; sleep 600")
		server.Awaits = []abi.Await{{Service: "filler", Until: abi.AwaitSucceeded}}
		server.Health = &abi.Health{Shell: "grep server /shared/a", IntervalMS: 200, Retries: 600}
		spec.Services = []abi.Service{filler, server, {
			Name: abi.MainService, Mounts: shared, Networks: on,
			Awaits: []abi.Await{{Service: "server", Until: abi.AwaitHealthy}},
		}}
	})
	t.equal("the volume", t.sh("cat /shared/a"), "filler\nserver")
	finds := "getent hosts server || nslookup server || ping -c 1 server"
	t.expect(t.holds(finds), "the sandbox cannot find a service by its name")
	t.expect(box.Service("server") != nil, "the sandbox has the handles %v", box.Services)
	said := t.output(box.Service("server").Exec(t.ctx, abi.Command{Shell: "echo $WORD"}))
	t.equal("a command in a service", said.stdout, "server\n")
	own := map[string]string{abi.LabelCreate: box.Labels[abi.LabelCreate]}
	t.expect(len(t.list(own)) == 1, "a sandbox and its services must be listed as one")

	t.must(box.Destroy(t.ctx))
	_, err := box.Service("server").Exec(t.ctx, abi.Command{Shell: "true"})
	t.refused("a command in a service of a sandbox that was destroyed", err, abi.Gone)
	t.expect(len(t.list(own)) == 0, "it is still listed")
}

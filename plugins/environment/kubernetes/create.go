package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// survey is what is known of an image only from inside.
type survey struct {
	workdir string
	// closed are the directories that a sandbox needs, and that its user cannot make.
	closed []string
}

// surveyScript prints the working directory, and those of its arguments that are missing and cannot be made.
//
//go:embed sh/survey.sh
var surveyScript string

// creation is one create under way.
type creation struct {
	*cluster
	at       place
	spec     *abi.SandboxSpec
	deadline time.Time
}

func (c *cluster) Create(ctx context.Context, spec abi.SandboxSpec) (box abi.Sandbox, err error) {
	at, err := c.place(ctx)
	if err == nil && (spec.Witness || !spec.Network.IsPublic()) {
		err = c.preparePolicies(ctx, at, &spec)
	}
	for i := 0; i < len(spec.Volumes) && err == nil; i++ {
		err = c.claim(ctx, at, spec.Volumes[i].Name)
	}
	if err != nil {
		return box, err
	}
	if !spec.ImageWorkdir {
		spec.Workdir = cmp.Or(spec.Workdir, "/workspace")
	}
	dirs := spec.Dirs
	if spec.Workdir != "" {
		dirs = append(dirs, spec.Workdir)
	}
	n := &creation{c, at, &spec, time.Now().Add(time.Duration(c.StartTimeout * float64(time.Second)))}
	name, key := prefix+spec.Labels[abi.LabelCreate], fmt.Sprintf("%q %q %v", spec.Image, dirs, spec.Volumes != nil)
	known, isKnown := c.surveys.Load(key)
	s, _ := known.(survey)
	if box, err = n.start(ctx, name, s.closed); err == nil && !isKnown {
		s, err = n.survey(ctx, name, dirs)
		// No command can be root in a pod that does not run as root, so the pod is made again with the directories.
		if err == nil && len(s.closed) > 0 {
			if err = at.remove(ctx, name); err == nil {
				name += "-2"
				box, err = n.start(ctx, name, s.closed)
			}
		}
	}
	if err != nil {
		failure := abi.AsError(err)
		if box.Handle != "" {
			failure.Started = at.remove(context.WithoutCancel(ctx), name) != nil
		}
		return box, failure
	}
	c.surveys.Store(key, s)
	box.Workspace = cmp.Or(spec.Workdir, s.workdir)
	return box, nil
}

func (n *creation) survey(ctx context.Context, name string, dirs []string) (survey, error) {
	args := []string{"exec", "--container=" + containerName, name, "--", "/bin/sh", "-c", surveyScript, "sh"}
	printed, err := n.at.do(ctx, append(args, dirs...)...)
	if err != nil {
		return survey{}, cmp.Or(n.checkRunning(ctx, n.at, name), err)
	}
	text, err := guest.Read(ctx, printed)
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	closed := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !slices.Contains(lines[1:], dir) })
	return survey{lines[0], slices.Compact(slices.Sorted(slices.Values(closed)))}, err
}

// start returns a pod once it runs. After an error, the sandbox has a handle if there is a pod to remove.
func (n *creation) start(ctx context.Context, name string, dirs []string) (box abi.Sandbox, err error) {
	if err := n.submit(ctx, n.pod(name, n.spec, dirs)); err != nil {
		return box, err
	}
	expires := time.Now().UnixMilli() + 1000*n.lifetime(n.spec)
	p, err := n.await(ctx, name)
	box = abi.Sandbox{
		Handle: n.at.handle(p.Metadata.Namespace, name), Address: p.Status.PodIP,
		MemoryMB: cmp.Or(n.spec.Resources.MemoryMB, n.MemoryMB), ExpiresMS: expires,
	}
	if _, digest, ok := strings.Cut(p.main().ImageID, "sha256:"); ok {
		box.ImageDigest = "sha256:" + digest
	}
	return box, err
}

// submit waits for room in a quota.
func (n *creation) submit(ctx context.Context, pod object) error {
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 8*time.Second) {
		// The cluster goes on with a create whose client has gone, so it is not cut short.
		_, err := n.at.send(context.WithoutCancel(ctx), pod, "create", "--validate="+n.validation())
		isFull := cli.Says(err, "exceeded quota", "status unknown for quota")
		switch {
		case isFull && time.Now().Before(n.deadline):
			n.tell(ctx, "room in the namespace's quota", err.Error())
		case isFull, cli.Says(err, ".image: "):
			return abi.Errorf(abi.StartFailed, "%v", err)
		case cli.Says(err, "violates podsecurity"):
			return abi.Errorf(abi.BadSettings, "%v; with the parameter uid, a pod runs as a user other than root", err)
		case cli.Says(err, "usage per container", "usage per pod"): // a task's own limits may be the cause
			return abi.Errorf(abi.Unsupported, "%v", err)
		case errors.Is(err, abi.Internal) && cli.Says(err, "forbidden", "is invalid", "badrequest", "(notfound)"):
			return abi.Errorf(abi.BadSettings, "%v", err)
		default:
			return err
		}
		if err := guest.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// validation looks for misspelt fields only if the user wrote some, since that costs kubectl a schema.
func (c *cluster) validation() string {
	return fmt.Sprint(c.PodTemplate != nil || c.Tolerations != nil)
}

// await waits for a pod to be ready, for as long as the cluster may yet start it.
func (n *creation) await(ctx context.Context, name string) (p pod, err error) {
	for patience := 3; ; patience = min(2*patience, 20) {
		err = n.at.read(ctx, &p, "wait", "--for=condition=Ready", fmt.Sprintf("--timeout=%ds", patience), "pod/"+name)
		if err == nil || ctx.Err() != nil {
			return p, err
		}
		if p, err = n.at.get(ctx, name); err != nil && !abi.AsError(err).Retry {
			return p, err
		}
		cause, words := p.obstacle()
		switch isLate := time.Now().After(n.deadline); {
		case p.hasStopped():
			return p, abi.Errorf(abi.StartFailed, "the pod %s %s", name, n.explainStop(&p))
		case cause == causeImage && (isLate || !isPassing(words)):
			return p, abi.Errorf(abi.StartFailed, "the image %s cannot be pulled: %s", n.spec.Image, words)
		case cause == causeSettings:
			return p, abi.Errorf(abi.StartFailed, "the pod's container cannot be made: %s", words)
		case isLate && cause == causeNode:
			return p, abi.Errorf(abi.StartFailed, "the pod cannot be scheduled: %s", words)
		case isLate:
			return p, abi.Errorf(abi.StartFailed, "the pod did not start within start_timeout_seconds%s",
				n.at.lastEvent(ctx, name, "Failed", "Pulling"))
		case cause != "":
			n.tell(ctx, cause, words)
		}
		if err != nil && guest.Sleep(ctx, time.Second) != nil {
			return p, ctx.Err()
		}
	}
}

// isPassing reports whether a pull failed for being one too many, which the node will try again.
func isPassing(words string) bool {
	return cli.Says(errors.New(words), "qps exceeded", "toomanyrequests", "too many requests")
}

// claim sees that a volume's claim exists.
func (c *cluster) claim(ctx context.Context, at place, volume string) error {
	_, err := at.send(ctx, object{
		"apiVersion": "v1", "kind": "PersistentVolumeClaim",
		"metadata": object{"name": prefix + volume, "labels": object{"app.kubernetes.io/managed-by": "paddock"}},
		"spec": object{
			"accessModes": []string{"ReadWriteOnce"}, "storageClassName": c.StorageClass,
			"resources": object{"requests": object{"storage": fmt.Sprint(c.ClaimMB, "Mi")}},
		},
	}, "create", "--validate=false")
	if err != nil { // a full quota is reported before a name that is taken
		if _, missing := at.do(ctx, "get", "persistentvolumeclaim/"+prefix+volume); missing == nil {
			return nil
		}
	}
	return err
}

func (c *cluster) DeleteVolume(ctx context.Context, v abi.Volume) error {
	at, err := c.place(ctx)
	if err == nil {
		_, err = at.do(ctx, "delete", "--ignore-not-found", "persistentvolumeclaim/"+prefix+v.Name)
	}
	return err
}

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/eval/kubernetes"
)

// clusterFlags are those of "launch --kubernetes".
type clusterFlags struct {
	wanted bool
	job    kubernetes.Job
}

func (k *clusterFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&k.wanted, "kubernetes", false,
		"run nothing, and print an Indexed Job that runs the launch in shards")
	flags.IntVar(&k.job.Shards, "shards", 4, "with --kubernetes, the number of pods")
	flags.StringVar(&k.job.Image, "image", "paddock", "with --kubernetes, the `image` built from Paddock's Dockerfile")
	flags.StringVar(&k.job.Claim, "claim", "paddock",
		"with --kubernetes, the PersistentVolumeClaim `name` of the shared volume")
	flags.StringVar(&k.job.Secret, "secret", "paddock",
		"with --kubernetes, the `name` of the Secret that holds the keys, or \"\" for none")
	flags.StringVar(&k.job.Namespace, "namespace", "", "with --kubernetes, the Job's `namespace` (default kubectl's)")
	flags.StringVar(&k.job.Name, "name", "", "with --kubernetes, the Job's `name` (default from the file's)")
}

func (k *clusterFlags) check(cmd *cobra.Command) error {
	misplaced, reason := []string{"shards", "image", "claim", "secret", "name", "namespace"}, "needs"
	if k.wanted {
		// Each pod, and each that replaces one, would spend the whole budget.
		misplaced = []string{"shard", "results-dir", "dry-run", "max-run-tokens", "max-run-cost-usd"}
		reason = "cannot go with"
	}
	if i := slices.IndexFunc(misplaced, cmd.Flags().Changed); i >= 0 {
		return usage("--%s %s --kubernetes", misplaced[i], reason)
	}
	return nil
}

// printJob prints the manifest of a launch, and says what the cluster must have.
func (c *cli) printJob(cmd *cobra.Command, file string, k *clusterFlags, f *runFlags) error {
	base, baseErr := request(f.Evaluation)
	launch, err := eval.ReadLaunch(file, base)
	file, absErr := filepath.Abs(file)
	if err := errors.Join(err, baseErr, absErr); err != nil {
		return err
	}
	job := &k.job
	job.Name = cmp.Or(job.Name,
		text.Hyphenate("paddock-"+strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), "", kubernetes.MaxName))
	if job.Out = path.Clean(cmp.Or(f.Out, "runs/"+job.Name)); !path.IsAbs(job.Out) {
		job.Out = path.Join(kubernetes.Volume, job.Out)
	}
	for _, name := range []string{"retries", "max-error-rate", "keep-environment", "keep", "save", "parallel"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			job.Flags = append(job.Flags, "--"+name+"="+flag.Value.String())
		}
	}
	moved := map[string]string{}
	exporter := &config.Exporter{Move: func(name string) string {
		moved[name] = onVolume(name, filepath.Dir(file))
		return moved[name]
	}}
	if job.Launch, err = launch.Export(c.app.Eval, exporter); err != nil {
		return err
	}
	job.Keys = distinct(exporter.Required)
	job.Sandboxes, err = podNamespaces(job.Launch)
	if err := errors.Join(err, job.Check()); err != nil {
		return err
	}

	log := &c.log
	log.Info().Msgf("the Job needs the PersistentVolumeClaim %q, which every pod mounts at %s",
		job.Claim, kubernetes.Volume)
	if variables := distinct(slices.Concat(exporter.Required, exporter.Used)); variables != nil {
		log.Info().Msgf("it needs the Secret %q, with %s and any other variable that the runs read",
			job.Secret, strings.Join(variables, ", "))
	} else if job.Secret != "" {
		log.Info().Msgf("it needs the Secret %q, with the variables that the runs read", job.Secret)
	}
	for _, name := range slices.Sorted(maps.Keys(moved)) {
		log.Info().Msgf("the pods will look for %s at %s", name, moved[name])
	}
	files, _ := c.app.Config() // Export has read them
	for _, section := range []string{"http", "limits"} {
		for _, l := range files.Layers(section) {
			log.Info().Msgf("it needs the %s section at %s in the pods' own config file, in %s/config/paddock",
				section, l.Where(l.Node), kubernetes.Volume)
		}
	}
	log.Info().Msgf("when it is done: paddock merge --out %[1]s/merged %[1]s/shard-*", abi.Quote(job.Out))
	if f.json {
		return c.printJSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": job.Objects()})
	}
	return job.WriteYAML(c.stdout)
}

// podNamespaces returns those in which a launch's trials make pods.
func podNamespaces(exported []byte) (namespaces []string, err error) {
	var launch struct {
		Requests []struct {
			Environment struct{ ID, Namespace, Context, Registry string }
		}
	}
	err = json.Unmarshal(exported, &launch)
	for _, r := range launch.Requests {
		switch env := r.Environment; {
		case env.Registry != "":
			return nil, usage(
				"a Job has no Docker to build with: leave out registry, and give built images by image_template")
		case env.ID == "kubernetes" && env.Context != "":
			return nil, usage("a Job makes pods in its own cluster, and knows no context: leave out context")
		case env.ID == "kubernetes":
			namespaces = append(namespaces, env.Namespace)
		}
	}
	return distinct(namespaces), err
}

// onVolume puts what is in the launch file's directory at the same place on the
// shared volume. Any other path stays as it is.
func onVolume(name, dir string) string {
	inside, err := filepath.Rel(dir, name)
	if err != nil || !filepath.IsLocal(inside) || strings.HasPrefix(name, kubernetes.Volume+"/") {
		return name
	}
	return path.Join(kubernetes.Volume, inside)
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

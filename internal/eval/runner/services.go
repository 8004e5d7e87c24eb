package runner

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// services returns a task's as its Environment takes them: with their images built, and their files and variables read.
func (y *try) services(wished abi.TaskSandbox) ([]abi.Service, error) {
	services := slices.Clone(wished.Services)
	for i := range services {
		s := &services[i]
		env, err := y.job.Benchmark.Server.Reveal(s.SecretEnv)
		if err != nil {
			return nil, err
		}
		if len(env) > 0 {
			maps.Copy(env, s.Env)
			s.Env = env
		}
		if s.BuildDir != "" {
			s.Image, err = y.build(abi.TaskSandbox{
				BuildDir: s.BuildDir, Recipe: s.Recipe, Platform: s.Platform, BuildTimeoutMS: wished.BuildTimeoutMS,
			})
		}
		s.BuildDir, s.Recipe, s.SecretEnv, s.Mounts = "", abi.Recipe{}, nil, slices.Clone(s.Mounts)
		for j, m := range s.Mounts {
			if m.Type == abi.MountCopy && err == nil {
				s.Mounts[j].Source = ""
				err = y.job.Benchmark.Server.Read(m.Source, func(fsys fs.FS, name string) (err error) {
					s.Mounts[j].Archive, err = packAt(fsys, name, strings.TrimPrefix(path.Clean(m.Path), "/"))
					return err
				})
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return services, nil
}

// packAt returns an archive that has a file, or a directory's content, at a path.
func packAt(fsys fs.FS, name, at string) (abi.Data, error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return abi.Data{}, err
	}
	var packed blob.Writer
	w := tar.NewWriter(&packed)
	add := func(header *tar.Header, content io.Reader) error {
		header.Name = path.Join(at, header.Name)
		if err := w.WriteHeader(header); err != nil || content == nil {
			return err
		}
		_, err := blob.Copy(w, content)
		return err
	}
	if info.IsDir() {
		err = archive.Walk(fsys, name, add)
	} else if f, openErr := fsys.Open(name); openErr != nil {
		err = openErr
	} else {
		header := &tar.Header{Typeflag: tar.TypeReg, Mode: int64(info.Mode().Perm()), Size: info.Size()}
		err = errors.Join(add(header, io.LimitReader(f, info.Size())), f.Close())
	}
	err = errors.Join(err, w.Close())
	return packed.Data(), err
}

// useService runs f on one of the agent's sandbox. The agent may have brought that down, so its loss fails no trial
// whose own sandbox is well.
func (c *caller) useService(name string, f func(*sandbox.Box) error) error {
	y := c.try
	if in := y.inherited; in != nil && (!in.isUnsaved || !y.job.Source.Run.UsedSolution) && !y.visiting {
		in.gap = "nothing is saved of the service " + name
		return y.admit()
	}
	main, err := y.box("")
	if err != nil {
		return err
	}
	box := main.Service(name)
	if box == nil {
		return abi.Errorf(abi.Denied, "the trial has no service named %.60q", name)
	}
	if err = f(box); errors.Is(err, abi.Gone) && main.Works(y.ctx) {
		return abi.Errorf(abi.NotFound, "the service %s has stopped", name)
	}
	return y.watch(err)
}

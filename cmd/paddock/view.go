package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/results/report"
)

func (c *cli) viewCommand() *cobra.Command {
	var f listenFlags
	cmd := &cobra.Command{
		Use:   "view [DIR...]",
		Short: "Serve a page of runs, live",
		Long: `Serve a page of the runs in some directories, or in ./runs, and keep it up to date
as they go on. It prints the page's address, which has a token that is good until
this command ends. Whoever has that can read the runs, and can change nothing.`,
		Example: `  paddock view runs`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				dirs = []string{"runs"}
			}
			for _, dir := range dirs {
				if info, err := os.Stat(dir); err != nil || !info.IsDir() {
					return usage("%s is not a directory; name one that holds runs, or will", dir)
				}
			}
			if err := f.check(); err != nil {
				return err
			}
			l, err := c.listen(cmd.Context(), &f)
			if err != nil && !cmd.Flags().Changed("listen") { // another view has the usual port
				f.address = ":0"
				l, err = c.listen(cmd.Context(), &f)
			}
			if err != nil {
				return err
			}
			view := &report.View{Dirs: dirs, Token: rand.Text(), Hosts: f.hosts}
			server := &http.Server{Handler: view, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
			defer context.AfterFunc(cmd.Context(), func() { _ = server.Close() })() // Serve reports it
			err = c.printf("http://%s/#token=%s\n", l.Addr(), view.Token)
			if err = cmp.Or(err, server.Serve(l)); errors.Is(err, http.ErrServerClosed) {
				return nil
			}
			return err
		},
	}
	f.add(cmd, "127.0.0.1:7879")
	return cmd
}

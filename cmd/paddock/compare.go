package main

import (
	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/results/report"
	"github.com/paddock-run/paddock/internal/results/stats"
)

func (c *cli) compareCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "compare A B",
		Short: "Say whether one run did better than another",
		Long: `Pair two runs' tasks by id, and give the mean of B's score less A's, its 95%
interval and the tasks that changed. To read their trials side by side, use
"paddock report A B --out report.html".`,
		Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, dirs []string) error {
			runs, err := stats.ReadAll(dirs)
			if err != nil {
				return err
			}
			if len(runs) != 2 {
				return usage("those hold %d runs; name two of them, such as %s", len(runs), runs[0].Dir)
			}
			comparison, err := stats.Compare(runs[0], runs[1])
			if err != nil {
				return err
			}
			if asJSON {
				for _, caveat := range comparison.Caveats() {
					c.log.Warn().Msg(caveat)
				}
				return c.printJSON(comparison)
			}
			return report.Comparison(c.stdout, comparison)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

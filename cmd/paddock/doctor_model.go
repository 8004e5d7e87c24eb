package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/model"
)

// examineModel prints what a few requests show of a model.
func (c *cli) examineModel(ctx context.Context, named host.Choice, asJSON bool) error {
	choice, err := resolve(named)
	if err != nil {
		return err
	}
	c.log.Info().Msg("making up to three short requests of the model")
	health, err := c.app.Eval.ExamineModel(ctx, choice)
	if err != nil {
		return err
	}
	if asJSON {
		err = c.printJSON(map[string]any{"model": health})
	} else {
		err = c.printTable(modelRows(health))
	}
	if err == nil && !health.Works {
		return exit{exitFailed, nil}
	}
	return err
}

func modelRows(h model.Health) [][]string {
	rows := [][]string{{"server", fmt.Sprintf("%s (%s)", h.Address, h.Protocol)}}
	if !h.Works {
		return append(rows, []string{"model", "does not work: " + h.Detail})
	}
	window := "the server does not say"
	if h.Window > 0 {
		window = fmt.Sprintf("%d tokens", h.Window)
	}
	tools := "do not work: "
	if h.Tools.Works {
		tools = "work: "
	}
	return append(rows,
		[]string{"model", "works: " + h.Detail},
		[]string{"answered by", cmp.Or(h.AnsweredBy, "the server does not say")},
		[]string{"window", window},
		[]string{"tools", tools + h.Tools.Detail},
		[]string{"used", fmt.Sprintf("%d tokens in, %d out", h.Usage.InputTokens, h.Usage.OutputTokens)},
	)
}

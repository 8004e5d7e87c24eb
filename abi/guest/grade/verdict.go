// Package grade holds the ways of grading that several Benchmarks share.
package grade

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Image is where tasks run if neither they nor the Environment name an image.
const Image = "python:3.11-slim"

// Pass returns the verdict on an answer that is either right or wrong.
func Pass(right bool, log abi.Data) abi.Verdict {
	if right {
		return abi.Verdict{Score: 1, Log: log}
	}
	return abi.Verdict{Log: log}
}

// Compared returns the verdict of a comparison, with a log of its two sides.
func Compared(right bool, read, expected string) abi.Verdict {
	return Pass(right, abi.Text("read:     "+read+"\nexpected: "+expected+"\n"))
}

// Ending returns as much of a reply's end as is searched for its final answer.
func Ending(ctx context.Context, reply abi.Data) (string, error) {
	return guest.Read(ctx, reply.Slice(reply.Len()-64<<10, reply.Len()))
}

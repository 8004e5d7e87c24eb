// Chat is the Harness that asks the model once.
package main

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type chat struct {
	SystemPrompt string `json:"system_prompt"`
}

func (c *chat) Run(ctx context.Context, task abi.Assignment) (abi.Answer, error) {
	var send abi.ModelSend
	if c.SystemPrompt != "" {
		send.Messages = append(send.Messages, abi.Say(abi.FromSystem, abi.Text(c.SystemPrompt)))
	}
	send.Messages = append(send.Messages, task.History...)
	send.Messages = append(send.Messages, task.Question())
	reply, err := guest.Send(ctx, send)
	return abi.Answer{Answer: reply.Message.Text()}, err
}

func init() { guest.RegisterHarness(&chat{}) }
func main() {}

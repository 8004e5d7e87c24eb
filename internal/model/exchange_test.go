package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
)

// pipes is a network in memory, so that synctest's clock can skip every wait.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (pipes) Close() error   { return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

type connect func(Settings, modeltest.Options) (*Client, *modeltest.Server)

// eachProtocol runs a test under each protocol, streamed and not, on a clock of its own.
func eachProtocol(t *testing.T, test func(*testing.T, connect)) {
	for _, name := range []string{
		"openai-chat true", "openai-chat false", "openai-responses true", "openai-responses false",
		"anthropic-messages true", "anthropic-messages false",
	} {
		protocol, streamed, _ := strings.Cut(name, " ")
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func(s Settings, o modeltest.Options) (*Client, *modeltest.Server) {
					srv, network := modeltest.New(o), make(pipes)
					go func() { _ = http.Serve(network, srv) }()
					transport := &http.Transport{DialContext: network.dial}
					t.Cleanup(func() {
						transport.CloseIdleConnections()
						close(network)
						if invalid := srv.Invalid(); invalid != nil {
							t.Error(invalid)
						}
					})
					s.Protocol, s.BaseURL, s.IdleTimeoutSeconds = protocol, "http://model.test/v1", 600
					s.Params = map[string]json.RawMessage{"stream": []byte(streamed)}
					return newClient(t, s, transport), srv
				})
			})
		})
	}
}

func say(ctx context.Context, v *Conversation, messages ...abi.Message) (Reply, error) {
	if err := v.Add(messages); err != nil {
		return Reply{}, err
	}
	return v.Ask(ctx, nil)
}

var hello = abi.Say(abi.FromUser, abi.Text("hello"))

func answer(id, text string, more ...abi.Part) abi.Message {
	return abi.Message{
		From:  abi.FromUser,
		Parts: append([]abi.Part{{Type: abi.PartToolResult, ID: id, Data: abi.Text(text)}}, more...),
	}
}

var picture = abi.Part{Type: abi.PartImage, MediaType: "image/png", Data: abi.Text("\x89PNG")}

func TestConversation(t *testing.T) {
	eachProtocol(t, func(t *testing.T, connect connect) {
		usage := abi.Usage{InputTokens: 100, CachedTokens: 60, CacheWriteTokens: 30, OutputTokens: 7}
		client, srv := connect(Settings{APIKey: "k", PromptCaching: true}, modeltest.Options{APIKey: "k",
			Script: modeltest.Turns(
				modeltest.Reply{Reasoning: "hmm…", Text: "Two.", Usage: usage, Calls: []modeltest.Call{
					{ID: "a", Name: "f", Arguments: `{"x":"é"}`}, {ID: "a", Name: "no such<tool>", Arguments: `{"x":`},
				}},
				modeltest.Reply{Cut: true},
			)})
		v := client.Converse([]abi.Tool{{Name: "f"}})
		reply, err := say(t.Context(), v, abi.Say(abi.FromSystem, abi.Text("Be brief.")),
			abi.Say(abi.FromUser, abi.Text("bad \xff byte")))
		if err != nil || reply.Usage != usage || reply.Estimated || len(reply.Message.Parts) != 4 {
			t.Fatalf("got %+v, %v", reply, err)
		}
		second := reply.Message.Parts[3].ID
		reply, err = say(t.Context(), v, answer("a", "one", picture), answer(second, "two"))
		if err != nil || !reply.Cut {
			t.Fatalf("got %+v, %v", reply, err)
		}
		seen := srv.Requests()[1]
		want := []modeltest.Message{
			{From: abi.FromUser, Text: "bad \uFFFD byte"},
			{From: abi.FromAssistant, Reasoning: "hmm…", Text: "Two.", Calls: []modeltest.Call{
				{ID: "a", Name: "f", Arguments: `{"x":"é"}`}, {ID: second, Name: "no_such_tool_", Arguments: "{}"},
			}},
			{
				From: abi.FromUser, Images: 1,
				Results: []modeltest.Result{{ID: "a", Text: "one"}, {ID: second, Text: "two"}},
			},
		}
		if !reflect.DeepEqual(seen.Messages, want) || seen.System != "Be brief." || second == "a" {
			t.Errorf("the server saw %s", seen.Body)
		}
		marks := strings.Count(string(seen.Body), "cache_control")
		if (marks == 1) != (client.Protocol == abi.ProtocolAnthropic) {
			t.Errorf("%d cache marks in %s", marks, seen.Body)
		}
		// The empty reply must not spoil the history.
		if _, err := say(t.Context(), v, hello); err != nil {
			t.Error(err)
		}
	})
}

// once misbehaves at the first request only.
func once(first modeltest.Reply) modeltest.Script {
	var done atomic.Bool
	return func(*modeltest.Request) modeltest.Reply {
		if done.Swap(true) {
			return modeltest.Reply{Text: "whole"}
		}
		return first
	}
}

func TestTransientFaults(t *testing.T) {
	eachProtocol(t, func(t *testing.T, connect connect) {
		for _, fault := range append(modeltest.Transient, modeltest.Hang) {
			spoiled := modeltest.Reply{Text: "spoiled", Fault: fault}
			client, srv := connect(Settings{MaxRetries: 1}, modeltest.Options{Script: once(spoiled)})
			reply, err := say(t.Context(), client.Converse(nil), hello)
			text, _ := blob.String(reply.Message.Text())
			if err != nil || text != "whole" || srv.Stats().Requests != 2 {
				t.Errorf("%s once: got %q, %v after %d requests", fault, text, err, srv.Stats().Requests)
			}
			client, srv = connect(Settings{MaxRetries: 3}, modeltest.Options{Script: modeltest.Turns(spoiled)})
			if _, err := say(t.Context(), client.Converse(nil), hello); !errors.Is(err, abi.ModelUnavailable) ||
				srv.Stats().Requests != 4 {
				t.Errorf("%s always: got %v after %d requests", fault, err, srv.Stats().Requests)
			}
		}
	})
}

func TestLastingFaults(t *testing.T) {
	eachProtocol(t, func(t *testing.T, connect connect) {
		always := func(r modeltest.Reply) modeltest.Options { return modeltest.Options{Script: modeltest.Turns(r)} }
		for _, c := range []struct {
			options modeltest.Options
			want    abi.Code
		}{
			{modeltest.Options{APIKey: "k"}, abi.Unauthorized},
			{modeltest.Options{Models: []string{"other"}}, abi.BadSettings},
			{always(modeltest.Reply{Fault: modeltest.NoCredit}), abi.Unauthorized},
			{always(modeltest.Reply{Fault: modeltest.Overflow}), abi.TooLarge},
			{always(modeltest.Reply{Fault: modeltest.Rejected}), abi.BadSettings},
			{always(modeltest.Reply{Fault: modeltest.RateLimited, RetryAfter: time.Hour}), abi.ModelUnavailable},
		} {
			client, _ := connect(Settings{MaxRetries: 3}, c.options)
			began := time.Now()
			_, err := say(t.Context(), client.Converse(nil), hello)
			if !errors.Is(err, c.want) || time.Since(began) > 0 {
				t.Errorf("got %v after %v, want %s at once", err, time.Since(began), c.want)
			}
		}
	})
}

func TestKeepAliveIsNotHeard(t *testing.T) {
	for p, c := range map[protocol]struct{ idle, word string }{
		openAI{}: {": wait\n\n" + stream(delta(`"role":"assistant","content":""`)), stream(delta(`"reasoning":"hm"`))},
		anthropic{}: {
			stream(`{"type":"message_start","message":{}}`, `{"type":"ping"}`,
				`{"type":"content_block_start","content_block":{"type":"text"}}`),
			stream(`{"type":"content_block_delta","delta":{"text":"hm"}}`),
		},
	} {
		heard := 0
		added := func() error {
			heard++
			return nil
		}
		_, err := decode(pieceCounter{p.newDecoder(), added}, strings.NewReader(c.idle+c.word+c.idle), true)
		if !errors.Is(err, errCutShort) || heard != 1 {
			t.Errorf("%T: heard %d events, and then %v", p, heard, err)
		}
	}
}

func TestFailureAndRetryAfterAreOffTheClock(t *testing.T) {
	eachProtocol(t, func(t *testing.T, connect connect) {
		client, _ := connect(Settings{MaxRetries: 1}, modeltest.Options{
			Script: once(modeltest.Reply{
				Fault: modeltest.RateLimited, Delay: time.Minute, RetryAfter: 100 * time.Second,
			}),
		})
		v, began := client.Converse(nil), time.Now()
		ctx, clock := stopwatch.Start(t.Context(), time.Hour, time.Now)
		err := v.Add([]abi.Message{hello})
		_, askErr := v.Ask(ctx, clock)
		stopped := time.Since(began) - clock.Stop()
		if err != nil || askErr != nil || stopped < 160*time.Second || stopped > 185*time.Second {
			t.Errorf("got %v, %v, with the clock stopped for %v", err, askErr, stopped)
		}
	})
}

func TestRefusedImageIsLeftOut(t *testing.T) {
	eachProtocol(t, func(t *testing.T, connect connect) {
		client, srv := connect(Settings{}, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
			if r.Last().Images > 0 {
				return modeltest.Reply{Fault: modeltest.Rejected}
			}
			return modeltest.Use("f", map[string]any{})
		}})
		v := client.Converse(nil)
		reply, err := say(t.Context(), v, hello)
		if err == nil {
			reply, err = say(t.Context(), v, answer(reply.Message.Parts[0].ID, "a picture", picture))
		}
		if err != nil || !reply.ImagesRefused || !strings.Contains(srv.Requests()[2].Last().Text, "left out") {
			t.Errorf("got %+v, %v", reply, err)
		}
		// A task's own image is not the agent's doing, and a score without it would mislead.
		if _, err := say(t.Context(), client.Converse(nil),
			abi.Message{From: abi.FromUser, Parts: []abi.Part{picture}}); !errors.Is(err, abi.Invalid) {
			t.Errorf("got %v", err)
		}
	})
}

// crowd has conversations take turns, and returns how long they took on the test's clock.
func crowd(t *testing.T, client *Client, conversations, turns int) time.Duration {
	began := time.Now()
	var all sync.WaitGroup
	for range conversations {
		all.Go(func() {
			for range turns {
				if _, err := say(t.Context(), client.Converse(nil), hello); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	return time.Since(began)
}

func TestConcurrencyAdapts(t *testing.T) {
	eachProtocol(t, func(t *testing.T, connect connect) {
		if !strings.HasSuffix(t.Name(), "chat_false") {
			return // the gate knows no protocol
		}
		const reply = 10 * time.Second
		client, srv := connect(Settings{MaxRetries: 6}, modeltest.Options{Delay: reply, MaxInFlight: 10})
		took := crowd(t, client, 60, 5)
		if stats, best := srv.Stats(), 30*reply; stats.Faults > 200 || took > best*3/2 {
			t.Errorf("a server for 10: %d refusals for 300 replies, in %v where %v is the best",
				stats.Faults, took, best)
		}
		t.Log(srv.Stats(), took)

		client, srv = connect(Settings{MaxRetries: 6}, modeltest.Options{Delay: reply, FaultRate: 0.1})
		// The seed does not fix which conversation meets each fault, so this allows for the unluckiest.
		if took = crowd(t, client, 60, 5); took > 20*reply {
			t.Errorf("stray faults slowed 5 turns to %v", took)
		}
		t.Log(srv.Stats(), took)

		client, srv = connect(Settings{Concurrency: 3}, modeltest.Options{Delay: reply})
		ctx, cancel := context.WithTimeout(t.Context(), reply/2)
		defer cancel()
		var impatient sync.WaitGroup
		for range 10 {
			impatient.Go(func() { _, _ = say(ctx, client.Converse(nil), hello) })
		}
		impatient.Wait()
		synctest.Wait()
		if took := crowd(t, client, 9, 1); srv.Stats().Peak != 3 || took != 3*reply {
			t.Errorf("a limit of 3: %d at once, and 9 replies in %v", srv.Stats().Peak, took)
		}
	})
}

func TestBounds(t *testing.T) {
	client := newClient(t, Settings{BaseURL: "http://localhost:1"}, nil)
	for want, m := range map[string]abi.Message{
		"longer than 32 MiB":  abi.Say(abi.FromUser, abi.Data{Blob: "b", Size: maxConversation + 1}),
		`cannot be from "me"`: {From: "me"},
		`of type "audio"`:     {From: abi.FromUser, Parts: []abi.Part{{Type: "audio"}}},
	} {
		if err := client.Converse(nil).Add([]abi.Message{m}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// TestClosingConnection has a server close a used connection as a request arrives.
func TestClosingConnection(t *testing.T) {
	for after, wantAnswer := range map[time.Duration]bool{0: true, time.Minute: false} {
		synctest.Test(t, func(t *testing.T) {
			srv, network := modeltest.New(modeltest.Options{}), make(pipes)
			defer close(network)
			var requests atomic.Int32
			closing := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost && requests.Add(1) == 2 {
					time.Sleep(after)
					panic(http.ErrAbortHandler)
				}
				srv.ServeHTTP(w, r)
			})
			go func() { _ = http.Serve(network, closing) }()
			transport := &http.Transport{DialContext: network.dial}
			defer transport.CloseIdleConnections()

			client := newClient(t, Settings{BaseURL: "http://model.test/v1", IdleTimeoutSeconds: 600}, transport)
			if _, err := say(t.Context(), client.Converse(nil), hello); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			if _, err := say(t.Context(), client.Converse(nil), hello); (err == nil) != wantAnswer {
				t.Errorf("closed after %v, with no retries: got %v", after, err)
			}
		})
	}
}

"""Judges both ends of the Responses API by OpenAI's SDK.

usage: sdk.py server URL   talks to the scripted server of sdk_test.go
       sdk.py request      checks the body on stdin against the SDK's types
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import openai
from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

EVENT = TypeAdapter(ResponseStreamEvent)


def whole(client, **request):
    raw = client.responses.with_raw_response.create(model="m", store=False, **request)
    return Response.model_validate_json(raw.text, strict=True, extra="forbid")


def streamed(client, **request):
    """Returns the response, after checking each event and that the pieces add up to it."""
    with client.responses.with_streaming_response.create(model="m", store=False, stream=True, **request) as raw:
        lines = [line.removeprefix("data: ") for line in raw.iter_lines() if line.startswith("data: ")]
    events = [EVENT.validate_json(line, strict=True, extra="forbid") for line in lines]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    response = events[-1].response
    assert [event.item for event in events if event.type == "response.output_item.done"] == response.output

    # The SDK's helper puts the pieces together, and fails if one is out of place.
    with client.responses.stream(model="m", store=False, **request) as stream:
        snapshots = {event.type: event.snapshot for event in stream if hasattr(event, "snapshot")}
    assert snapshots.get("response.output_text.delta", "") == response.output_text
    for item in response.output:
        if item.type == "function_call":
            assert snapshots["response.function_call_arguments.delta"] == item.arguments
    return response


@contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        assert text == error.code or text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def check_replies(client, ask):
    first = ask(client, input="call", tools=[{"type": "function", "name": "ls", "parameters": {}, "strict": False}])
    reasoning, message, call = [item.to_dict() for item in first.output]
    assert (first.status, first.output_text, call["arguments"]) == ("completed", "Looking…", '{"path":"é"}')
    usage, details = first.usage, first.usage.input_tokens_details
    assert (usage.input_tokens, details.cached_tokens, details.cache_write_tokens, usage.output_tokens) == (10, 4, 2, 3)

    prompt = {"role": "user", "content": "call"}
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "empty"}
    assert ask(client, input=[prompt, reasoning, message, call, result]).output_text == "Look first. empty"

    assert ask(client, input="cut").incomplete_details.reason == "max_output_tokens"
    assert ask(client, input="filtered").incomplete_details.reason == "content_filter"
    assert ask(client, input="refused").output[0].content[0].refusal == "No."

    for history, complaint in [
        ([{**reasoning, "encrypted_content": None}, message, call, result], "not stored"),
        ([message, call, result], "required 'reasoning' item"),
        ([reasoning, prompt], "required following item"),
    ]:
        with raises(openai.BadRequestError, complaint):
            ask(client, input=[prompt, *history])


def check_server(url):
    client = openai.OpenAI(base_url=url, api_key="key", max_retries=0)
    check_replies(client, whole)
    check_replies(client, streamed)
    with raises(openai.RateLimitError, "rate_limit_exceeded"):
        whole(client, input="limited")
    with raises(openai.BadRequestError, "context_length_exceeded"):
        whole(client, input="overflow")
    with raises(openai.AuthenticationError, "invalid_api_key"):
        whole(client.with_options(api_key="other"), input="call")
    with client.responses.with_streaming_response.create(model="m", input="broken", stream=True) as raw:
        last = raw.text().split("data: ")[-1]
    assert EVENT.validate_json(last, strict=True, extra="forbid").type == "error"


def consume(value):
    """Reads every list, since pydantic checks the SDK's Iterables only as they are read."""
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, (list, Iterator)):
        return
    for item in value:
        consume(item)


def check_request(body):
    adapter = TypeAdapter(ResponseCreateParamsStreaming)
    consume(adapter.validate_python(body, extra="forbid"))


if __name__ == "__main__":
    if sys.argv[1] == "server":
        check_server(sys.argv[2])
    else:
        check_request(json.load(sys.stdin))

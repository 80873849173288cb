"""OpenAI's and Anthropic's SDKs in each dialect, with every reply held to the SDK's own types.

Left to themselves, the SDKs build their objects from any JSON and check nothing.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

import anthropic
import openai
import pydantic
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from interop.scripted import (
    ANSWER,
    API_KEY,
    DECOY,
    GUESSED_FORECAST,
    MODEL,
    PREAMBLE,
    QUESTION,
    RESULT,
    ScriptedTest,
)

ASK = {"role": "user", "content": QUESTION}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
Forecast = pydantic.create_model("Forecast", city=str, sky=str)
OpenAIError = pydantic.create_model("OpenAIError", error=openai.types.ErrorObject)

# By path, the types of a whole reply, of an event and of an error.
TYPES = {
    "/v1/chat/completions": (ChatCompletion, ChatCompletionChunk, None),
    "/v1/responses": (Response, ResponseStreamEvent, OpenAIError),
    f"/v1/models/{MODEL}": (openai.types.Model, None, None),
    "/v1/messages": (
        anthropic.types.Message,
        anthropic.types.RawMessageStreamEvent,
        anthropic.types.ErrorResponse,
    ),
    "/v1/messages/count_tokens": (anthropic.types.MessageTokensCount, None, None),
}
adapter = cache(pydantic.TypeAdapter)


def validate(reply: Any) -> None:
    reply.read()
    whole, event, error = TYPES[reply.url.path]
    if not reply.headers["Content-Type"].startswith("text/event-stream"):
        adapter(whole if reply.is_success else error).validate_json(reply.text, strict=True)
        return
    for number, block in enumerate(reply.text.strip().split("\n\n")):
        fields = dict(line.split(": ", 1) for line in block.splitlines())
        if fields["data"] != "[DONE]":
            parsed = adapter(event).validate_json(fields["data"], strict=True)
            assert fields.get("event") == getattr(parsed, "type", None), block
            assert getattr(parsed, "sequence_number", number) == number, block


class Dialects(ScriptedTest):
    def connect(self, sdk: Any, client_class: Any, path: str) -> Any:
        client = client_class(
            base_url=self.cluster.proxy.url + path,
            api_key=API_KEY,
            max_retries=0,
            http_client=sdk.DefaultHttpxClient(event_hooks={"response": [validate]}),
        )
        self.addCleanup(client.close)
        return client

    def setUp(self) -> None:
        self.openai = self.connect(openai, openai.OpenAI, "/v1")
        self.anthropic = self.connect(anthropic, anthropic.Anthropic, "")

    def both_ways(self, api: Any, final: str, check: Callable[[Any], None], **shared: Any) -> None:
        """Calls check with a function that asks for whole replies, and with one that streams."""

        def whole(**request: Any) -> Any:
            return api.parse(model=MODEL, **shared, **request)

        def streamed(**request: Any) -> Any:
            with api.stream(model=MODEL, **shared, **request) as stream:
                return getattr(stream, final)()

        for ask in whole, streamed:
            with self.subTest(ask.__name__):
                imported = self.cluster.decode.imported_tokens()
                check(ask)
                self.assertGreater(self.cluster.decode.imported_tokens(), imported)

    def test_chat(self) -> None:
        function = {"name": "weather", "parameters": CITY, "strict": True}
        tools = [{"type": "function", "function": function}]

        def check(ask: Any) -> None:
            said = ask(messages=[ASK], tools=tools).choices[0].message
            (call,) = said.tool_calls
            self.assertIn(DECOY, said.reasoning)
            self.assertEqual(said.reasoning, said.reasoning_content)
            self.assertEqual(said.content.strip(), PREAMBLE)
            self.assertEqual(call.function.parsed_arguments, {"city": "Oslo"})
            result = {"role": "tool", "tool_call_id": call.id, "content": RESULT}
            answer = ask(messages=[ASK, said, result], tools=tools)
            self.assertEqual(answer.choices[0].message.content, ANSWER)
            guess = ask(messages=[ASK], response_format=Forecast)
            self.assertEqual(guess.choices[0].message.parsed, Forecast(**GUESSED_FORECAST))

        self.both_ways(self.openai.chat.completions, "get_final_completion", check)

    def test_responses(self) -> None:
        tools = [{"type": "function", "name": "weather", "parameters": CITY}]

        def check(ask: Any) -> None:
            said = ask(input=QUESTION, tools=tools)
            reasoning, _, call = said.output
            self.assertIn(DECOY, reasoning.content[0].text)
            self.assertGreater(said.usage.output_tokens_details.reasoning_tokens, 0)
            self.assertEqual(said.output_text.strip(), PREAMBLE)
            self.assertEqual(json.loads(call.arguments), {"city": "Oslo"})
            result = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
            answer = ask(input=[ASK, *said.output, result], tools=tools)
            self.assertEqual((answer.status, answer.output_text), ("completed", ANSWER))
            ids = [{"type": "item_reference", "id": item.id} for item in said.output[:2]]
            by_id = ask(input=[ASK, *ids, call, result], tools=tools)
            self.assertEqual(by_id.usage.input_tokens, answer.usage.input_tokens)
            guess = ask(input=QUESTION, text_format=Forecast)
            self.assertEqual(guess.output_parsed, Forecast(**GUESSED_FORECAST))

        self.both_ways(self.openai.responses, "get_final_response", check)

    def test_messages(self) -> None:
        tools = [{"name": "weather", "input_schema": CITY}]

        def check(ask: Any) -> None:
            said = ask(messages=[ASK], tools=tools)
            thinking, text, call = said.content
            self.assertIn(DECOY, thinking.thinking)
            self.assertTrue(thinking.signature)
            self.assertEqual(text.text.strip(), PREAMBLE)
            self.assertEqual((said.stop_reason, call.input), ("tool_use", {"city": "Oslo"}))
            result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
            turns = [
                ASK,
                {"role": "assistant", "content": said.content},
                {"role": "user", "content": [result]},
            ]
            answer = ask(messages=turns, tools=tools)
            self.assertEqual((answer.stop_reason, answer.content[-1].text), ("end_turn", ANSWER))
            counted = self.anthropic.messages.count_tokens(model=MODEL, messages=turns, tools=tools)
            cached = answer.usage.cache_read_input_tokens or 0
            self.assertEqual(counted.input_tokens, answer.usage.input_tokens + cached)
            guess = ask(messages=[ASK], output_format=Forecast)
            self.assertEqual(guess.parsed_output, Forecast(**GUESSED_FORECAST))

        self.both_ways(self.anthropic.messages, "get_final_message", check, max_tokens=1024)

    def test_replies_that_are_cut_short(self) -> None:
        """The cuts fall in the reasoning, in the text, and in the arguments of the call."""
        for tokens in 3, 13, 20:
            with self.subTest(tokens=tokens):
                tools = [{"type": "function", "name": "weather", "parameters": CITY}]
                ask = {"model": MODEL, "input": [ASK], "tools": tools, "max_output_tokens": tokens}
                *_, last = self.openai.responses.create(**ask, stream=True)
                self.assertEqual(last.type, "response.incomplete")
                for response in last.response, self.openai.responses.create(**ask):
                    self.assertEqual(response.incomplete_details.reason, "max_output_tokens")

                tools = [{"name": "weather", "input_schema": CITY}]
                ask = {"model": MODEL, "messages": [ASK], "tools": tools, "max_tokens": tokens}
                with self.anthropic.messages.stream(**ask) as stream:
                    streamed = stream.get_final_message()
                for message in streamed, self.anthropic.messages.create(**ask):
                    self.assertEqual(message.stop_reason, "max_tokens")

    def test_fields_of_claude_code(self) -> None:
        cached = {"cache_control": {"type": "ephemeral"}}
        with self.anthropic.beta.messages.stream(
            model=MODEL,
            max_tokens=32000,
            system=[
                {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1;"},
                {"type": "text", "text": "Be brief.", **cached},
            ],
            messages=[ASK, {"role": "system", "content": [{"type": "text", "text": "Hurry."}]}],
            tools=[{"name": "weather", "input_schema": CITY, **cached}],
            thinking={"type": "adaptive", "display": "omitted"},
            output_config={"effort": "high"},
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            metadata={"user_id": "{}"},
            betas=["interleaved-thinking-2025-05-14"],
        ) as stream:
            self.assertEqual(stream.get_final_message().content[-1].input, {"city": "Oslo"})

    def test_fields_of_codex(self) -> None:
        function = {"type": "function", "description": "", "parameters": CITY, "strict": False}
        maps = {"name": "maps", "description": "", "tools": [{"name": "find", **function}]}
        rules = {"role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]}
        *_, last = self.openai.responses.create(
            model=MODEL,
            instructions="You forecast.",
            input=[{"type": "message", **rules}, ASK],
            tools=[{"name": "weather", **function}, {"type": "namespace", **maps}],
            tool_choice="auto",
            parallel_tool_calls=False,
            reasoning={"effort": "medium", "summary": "auto"},
            include=["reasoning.encrypted_content"],
            prompt_cache_key="one",
            store=False,
            stream=True,
            extra_body={"client_metadata": {"turn": "1"}},
        )
        self.assertEqual(json.loads(last.response.output[-1].arguments), {"city": "Oslo"})

    def test_one_model(self) -> None:
        self.assertEqual(self.openai.models.retrieve(MODEL).id, MODEL)

    def test_errors_of_responses(self) -> None:
        ask = {"model": MODEL, "input": QUESTION}
        with self.assertRaises(openai.AuthenticationError):
            self.openai.with_options(api_key="wrong").responses.create(**ask)
        with self.assertRaises(openai.NotFoundError):
            self.openai.responses.create(**{**ask, "model": "other"})
        refused: dict[str, dict[str, object]] = {
            "previous_response_id": {"previous_response_id": "resp_1"},
            "web_search": {"tools": [{"type": "web_search"}]},
            "maximum context length": {"input": "a" * 5000, "stream": True},
        }
        for words, fields in refused.items():
            with self.assertRaisesRegex(openai.BadRequestError, words):
                self.openai.responses.create(**{**ask, **fields})

    def test_errors_of_messages(self) -> None:
        ask = {"model": MODEL, "messages": [ASK], "max_tokens": 16}
        with self.assertRaises(anthropic.AuthenticationError):
            self.anthropic.with_options(api_key="wrong").messages.create(**ask)
        with self.assertRaises(anthropic.NotFoundError):
            self.anthropic.messages.create(**{**ask, "model": "other"})
        too_long = {"messages": [{"role": "user", "content": "a" * 5000}], "stream": True}
        with self.assertRaisesRegex(anthropic.BadRequestError, "prompt is too long"):
            self.anthropic.messages.create(**{**ask, **too_long})
        # This code is what makes the SDK's tool runner send whole conversations.
        with self.assertRaises(anthropic.BadRequestError) as caught:
            self.anthropic.beta.messages.create(**ask, thread={"type": "create"})
        self.assertEqual(caught.exception.error_code, "thread_unsupported_request")

"""Write the reference values for internal/text/chattemplate's tests.

Records what transformers renders for each template in testdata/templates and
for SmolLM2's own, on a set of conversations, and for each line of
testdata/constructs.txt. Needs `transformers`, `jinja2` and the hub.

    python scripts/template_reference.py
"""

import json
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TESTDATA = Path(__file__).resolve().parent.parent / "internal/text/chattemplate/testdata"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOW = datetime(2025, 3, 7, 15, 4, 9)

Json = dict[str, Any]


def say(role: str, content: object, **fields: object) -> Json:
    return {"role": role, "content": content, **fields}


def call(call_id: str, arguments: object) -> Json:
    function = {"name": "weather", "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function}


def conversation(*messages: Json, prompt: bool = True, **rest: object) -> Json:
    return {"messages": messages, "add_generation_prompt": prompt, **rest}


PARAMETERS = {
    "type": "object",
    "properties": {
        "unit": {"type": "string", "enum": ["°C", "°F"]},
        "cities": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
        "above": {"type": "number", "default": 1.0},
    },
    "required": ["cities"],
}
FUNCTION = {"name": "weather", "description": "Today's <sky> & wind", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
QUESTION = say("user", "Is it warm in Zürich?")
VARIABLES = {
    "numbers": [3, 1, 2],
    "data": {"z": 1.0, "items": [1, None, True], "é": "<'\"&\n😀>", "huge": 10**30, "a": {}},
}

CONVERSATIONS = {
    "question": conversation(QUESTION),
    "system": conversation(say("system", " Answer in French.\n"), QUESTION),
    "finished": conversation(QUESTION, say("assistant", " Yes. "), prompt=False),
    "turns": conversation(
        QUESTION,
        say("assistant", "<think>\nIt is March.\n</think>\n\nNo."),
        say("user", ""),
        say("assistant", "Still no.", reasoning="They said nothing."),
    ),
    "repeated role": conversation(QUESTION, QUESTION),
    "text that looks like code": conversation(
        say("user", "{{ 7 * 7 }} {% raise %} {# x #} %s {0} \\n \r\n\x00 <b>'\"& 😀")
    ),
    "parts": conversation(say("user", [{"type": "text", "text": "Hello"}])),
    "kwargs": conversation(
        QUESTION, kwargs={"enable_thinking": False, "today": "Monday", "eos_token": "<end>"}
    ),
    "tools": conversation(
        QUESTION,
        say("assistant", None, tool_calls=[call("a1", {"unit": "°C", "cities": ["Zürich"]})]),
        say("tool", '{"degrees": 9}', name="weather", tool_call_id="a1"),
        tools=TOOLS,
    ),
    "parallel calls": conversation(
        QUESTION,
        say("assistant", "Checking.", tool_calls=[call("a1", "{}"), call("a2", {"above": 2.0})]),
        say("tool", "9"),
        say("tool", "11"),
        tools=TOOLS,
    ),
    "after a tool": conversation(
        say("system", "Be exact."),
        QUESTION,
        say("assistant", "", reasoning="Ask.", tool_calls=[call("abcde1234", {"cities": []})]),
        say("tool", "9 °C", tool_call_id="abcde1234"),
        say("assistant", "No."),
        say("user", "And in Bern?"),
        tools=TOOLS,
        kwargs={"enable_thinking": True},
    ),
}


def render(tokenizer: Any, source: str | None, given: Json) -> Json:
    try:
        with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
            clock.now.return_value = NOW
            text = tokenizer.apply_chat_template(
                list(given["messages"]),
                tools=given.get("tools"),
                chat_template=source,
                add_generation_prompt=given["add_generation_prompt"],
                tokenize=False,
                **given.get("kwargs", {}),
            )
    except Exception as error:
        # Only raise_exception's own message has to be the same in Go.
        raised = type(error).__name__ == "TemplateError"
        return {"fails": True, "message": str(error) if raised else ""}
    return {"text": text}


def render_all(tokenizer: Any, source: str | None) -> Json:
    return {name: render(tokenizer, source, given) for name, given in CONVERSATIONS.items()}


def main() -> None:
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    )
    with_variables = CONVERSATIONS["tools"] | {"kwargs": VARIABLES}
    lines = (TESTDATA / "constructs.txt").read_text(encoding="utf-8").splitlines()
    golden = {
        "now": NOW.isoformat() + "Z",
        "conversations": CONVERSATIONS,
        "variables": VARIABLES,
        "real": render_all(AutoTokenizer.from_pretrained(REAL_MODEL), None),
        "templates": {
            path.name: render_all(tokenizer, path.read_text(encoding="utf-8"))
            for path in sorted((TESTDATA / "templates").glob("*.jinja"))
        },
        "constructs": {
            source: render(tokenizer, source, with_variables)
            for source in (line.replace("⏎", "\n") for line in lines)
            if source and not source.startswith("#")
        },
    }
    text = json.dumps(golden, ensure_ascii=False, indent=1)
    (TESTDATA / "golden.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

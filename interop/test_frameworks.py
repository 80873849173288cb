"""Agent frameworks with their default settings, through a proxy and a hand-off."""

import json

from interop import scripted
from interop.processes import FRAMEWORK_PYTHON, NODE_ENV, run

# With the tool, structured, and what the agent must have asked the tool and then answer.
CASES = [
    (True, False, {"asked": ["Oslo"], "answer": scripted.ANSWER}),
    (False, True, {"asked": [], "answer": scripted.GUESSED_FORECAST}),
    (True, True, {"asked": ["Oslo"], "answer": scripted.FORECAST}),
]


class Frameworks(scripted.ScriptedTest):
    def check(self, name: str, command: list[str]) -> None:
        tasks, want, requests = [], [], 0
        for streamed in False, True:
            for with_tool, structured, outcome in CASES:
                task = {"with_tool": with_tool, "structured": structured, "streamed": streamed}
                tasks.append({"model": scripted.MODEL, "question": scripted.QUESTION, **task})
                want.append(outcome)
                requests += 2 if with_tool else 1
        url, decode = self.cluster.proxy.url, self.cluster.decode
        environment = {
            "OPENAI_BASE_URL": url + "/v1",
            "OPENAI_API_KEY": scripted.API_KEY,
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": scripted.API_KEY,
        }
        transfers, imported = decode.ended_transfers("ok"), decode.imported_tokens()

        printed = run(name, [*command, json.dumps(tasks)], environment)
        self.assertEqual(json.loads(printed.splitlines()[-1]), want)
        # One more would be a framework that asked again, after an answer that it could not use.
        self.assertEqual(decode.ended_transfers("ok") - transfers, requests)
        self.assertGreater(decode.imported_tokens(), imported)

    def check_python(self, framework: str) -> None:
        self.check(framework, [str(FRAMEWORK_PYTHON), "-m", "interop.frameworks", framework])

    def test_openai_agents(self) -> None:
        self.check_python("openai-agents")

    def test_pydantic_ai_on_responses(self) -> None:
        self.check_python("pydantic-ai-openai")

    def test_pydantic_ai_on_messages(self) -> None:
        self.check_python("pydantic-ai-anthropic")

    def test_langchain(self) -> None:
        self.check_python("langchain")

    def test_anthropic_tool_runner(self) -> None:
        self.check_python("anthropic")

    def test_vercel_ai(self) -> None:
        self.check("vercel-ai", [str(NODE_ENV / "bin" / "node"), str(NODE_ENV / "agent.mjs")])

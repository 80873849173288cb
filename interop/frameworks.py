"""The same agent in each Python framework, with its default settings. test_frameworks.py runs it.

It takes a framework's name and a JSON list of tasks, and prints what came of each. The server
and its key are in the environment variables of OpenAI's and Anthropic's SDKs.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterable, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import agents
import anthropic
import pydantic
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

Forecast = pydantic.create_model("Forecast", city=str, sky=str)


@dataclass
class Task:
    model: str
    question: str
    with_tool: bool
    structured: bool
    streamed: bool
    # The city of each call of the tool.
    asked: list[str] = field(default_factory=list)

    def tools(self) -> list[Callable[[str], str]]:
        def weather(city: str) -> str:
            """Tells the weather in a city."""
            self.asked.append(city)
            return "sleet"

        return [weather] if self.with_tool else []


async def drain(events: AsyncIterable[object]) -> None:
    async for _ in events:
        pass


async def openai_agents(task: Task) -> object:
    agent = agents.Agent(
        name="forecaster",
        model=task.model,
        tools=[agents.function_tool(tool) for tool in task.tools()],
        output_type=Forecast if task.structured else None,
    )
    if task.streamed:
        result = agents.Runner.run_streamed(agent, task.question)
        await drain(result.stream_events())
    else:
        result = await agents.Runner.run(agent, task.question)
    return result.final_output


async def pydantic_agent(provider: str, task: Task) -> object:
    agent = pydantic_ai.Agent(
        f"{provider}:{task.model}",
        tools=task.tools(),
        output_type=Forecast if task.structured else str,
    )
    # With a handler, it streams.
    handler = (lambda _, events: drain(events)) if task.streamed else None
    return (await agent.run(task.question, event_stream_handler=handler)).output


async def langchain(task: Task) -> object:
    agent = create_agent(
        ChatOpenAI(model=task.model),
        tools=task.tools(),
        response_format=Forecast if task.structured else None,
    )
    question = {"messages": [{"role": "user", "content": task.question}]}
    if task.streamed:
        # Asking for messages is what makes it stream.
        events = agent.stream(question, stream_mode=["messages", "values"])
        state = [value for mode, value in events if mode == "values"][-1]
    else:
        state = agent.invoke(question)
    return state["structured_response"] if task.structured else state["messages"][-1].text


async def anthropic_runner(task: Task) -> object:
    runner = anthropic.Anthropic().beta.messages.tool_runner(
        model=task.model,
        max_tokens=1024,
        messages=[{"role": "user", "content": task.question}],
        tools=[anthropic.beta_tool(tool) for tool in task.tools()],
        output_format=Forecast if task.structured else anthropic.omit,
        stream=task.streamed,
    )
    final = runner.until_done()
    return final.parsed_output if task.structured else final.content[-1].text


AGENTS: dict[str, Callable[[Task], Awaitable[object]]] = {
    "openai-agents": openai_agents,
    "pydantic-ai-openai": partial(pydantic_agent, "openai"),
    "pydantic-ai-anthropic": partial(pydantic_agent, "anthropic"),
    "langchain": langchain,
    "anthropic": anthropic_runner,
}


async def main(framework: str, tasks: str) -> None:
    outcomes = []
    for settings in json.loads(tasks):
        task = Task(**settings)
        answer = await AGENTS[framework](task)
        outcomes.append({"asked": task.asked, "answer": answer})
    print(json.dumps(outcomes, default=Forecast.model_dump))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

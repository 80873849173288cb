// The agent of ../frameworks.py in Vercel's AI SDK. It takes the same tasks, and prints the same.
import { openai } from "@ai-sdk/openai";
import { Output, ToolLoopAgent, tool } from "ai";
import { z } from "zod";

const forecast = Output.object({ schema: z.object({ city: z.string(), sky: z.string() }) });

async function runAgent(task) {
  const asked = [];
  const weather = tool({
    description: "Tells the weather in a city.",
    inputSchema: z.object({ city: z.string() }),
    execute: ({ city }) => {
      asked.push(city);
      return "sleet";
    },
  });
  const agent = new ToolLoopAgent({
    model: openai(task.model),
    tools: task.with_tool ? { weather } : undefined,
    output: task.structured ? forecast : undefined,
  });
  const result = await agent[task.streamed ? "stream" : "generate"]({ prompt: task.question });
  if (task.streamed) {
    // An event that the SDK cannot read throws nothing. It is a part of the stream.
    for await (const part of result.fullStream) {
      if (part.type === "error") throw part.error;
    }
  }
  return { asked, answer: await result.output };
}

const outcomes = [];
for (const task of JSON.parse(process.argv[2])) outcomes.push(await runAgent(task));
console.log(JSON.stringify(outcomes));

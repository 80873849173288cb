// One request of /cluster/recent, as a summary and what opens under it.

// A stream that has been silent for this long is pointed out.
const silentSeconds = 5;

const phaseClasses = { "at proxy": "proxy", "prefill queue": "queue", "decode queue": "queue" };
const classOf = (phase) => phaseClasses[phase.name] ?? phase.name;
const bars = (request, phases) => track(request.seconds, phases.map((phase) => ({ ...phase, name: classOf(phase) })));

function facts(pairs) {
  return element("p", "muted", ...Object.entries(pairs).map(([name, value]) => value && element("span", "", `${name} `, element("code", "", value))));
}

function lane(request, phase) {
  return element("div", "lane",
    element("span", `phase ${classOf(phase)}`, phase.name), element("code", "muted", phase.worker),
    bars(request, [phase]), element("span", "number muted", duration(phase.end - phase.start)));
}

function attemptRows(request, attempt, number) {
  return [
    ...(attempt.phases ?? []).map((phase) => lane(request, phase)),
    attempt.recomputed && element("p", "warn", `The transfer failed, so decode computed the prompt: ${attempt.recomputed}`),
    attempt.failure && element("p", "bad", `Attempt ${number} was given up: ${attempt.failure}`),
    facts({
      "prompt tokens": sourcesText(attempt.sources), transfer: attempt.transfer_id, "on prefill": attempt.prefill_request_id,
      [attempt.transfer_id ? "on decode" : "on the worker"]: attempt.decode_request_id,
    }),
  ];
}

function marks(request) {
  const silence = request.seconds - request.last_token_seconds;
  const ending = { error: "bad", refused: "bad", abort: "warn" }[request.finish];
  const mark = (tone, text) => element("span", `mark ${tone}`, text);
  return [
    request.phase && mark("running", `now: ${request.phase}`),
    request.phase === "decode" && silence > silentSeconds && mark("warn", `no token for ${roughly(silence)}`),
    ending && mark(ending, [request.finish, request.status].filter(Boolean).join(" ")),
    request.retries && mark("warn", request.retries > 1 ? `retried ${request.retries} times` : "retried"),
    request.attempts.some((attempt) => attempt.recomputed) && mark("warn", "recomputed"),
  ];
}

function timelineSummary(request) {
  const phases = [...(request.waits ?? []), ...request.attempts.flatMap((attempt) => attempt.phases ?? [])];
  return [
    element("code", "", request.id),
    element("span", "marks", request.finish !== "refused" && element("span", "muted", `${request.prompt_tokens} in, ${request.output_tokens} out`),
      ...marks(request)),
    phases.length ? bars(request, phases) : element("span", ""),
    element("span", "number", duration(request.seconds)),
  ];
}

function timelineDetails(request) {
  const { attempts, waits = [], retries } = request;
  const firstNumber = retries + 2 - attempts.length;
  return [
    ...attempts.flatMap((attempt, i) => [lane(request, waits[i]), ...attemptRows(request, attempt, firstNumber + i)]),
    ...waits.slice(attempts.length).map((wait) => lane(request, wait)),
    request.cause && request.cause !== attempts.at(-1)?.failure && element("p", "bad", `Cause: ${request.cause}`),
    facts({
      id: request.id, trace: request.trace_id, arrived: new Date(request.arrived).toLocaleTimeString(),
      "first token": request.first_token_seconds && duration(request.first_token_seconds), finish: request.finish,
    }),
  ];
}

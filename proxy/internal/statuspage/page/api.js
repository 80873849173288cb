// Calls to the proxy. The API key lasts as long as the tab, and travels only in a header.

const keyItem = "baton-api-key";

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A header holds bytes, so the key goes as its UTF-8.
const bearer = (key) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;

async function call(path, options) {
  const key = sessionStorage.getItem(keyItem);
  const headers = { ...options.headers, ...(key && { Authorization: bearer(key) }) };
  const reply = await fetch(path, { ...options, headers, cache: "no-store" });
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => null);
  throw new ApiError(reply.status, body?.error?.message ?? `status ${reply.status}`);
}

async function get(path) {
  return (await call(path, { signal: AbortSignal.timeout(10_000) })).json();
}

// Yields the chunks of a streamed reply, and throws if it fails or is cut short.
async function* chunks(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the stream ended early");
    const lines = (partial + value).split("\n");
    partial = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      const data = line.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

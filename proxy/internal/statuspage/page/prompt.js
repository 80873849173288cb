// The box to try a prompt.

// Set while an answer is streaming.
let answering = null;

function showModels(models) {
  const chosen = byId("model").value;
  show(byId("model"), ...models.map((model) => element("option", "", model)));
  if (models.includes(chosen) && byId("model").value !== chosen) byId("model").value = chosen;
  byId("model").hidden = models.length < 2;
}

function promptRequest() {
  const text = byId("prompt").value;
  const common = { model: byId("model").value || undefined, max_tokens: byId("max-tokens").valueAsNumber, stream: true };
  if (byId("chat").checked) return ["v1/chat/completions", { ...common, messages: [{ role: "user", content: text }] }];
  return ["v1/completions", { ...common, prompt: text }];
}

// The page names the request itself, since the reply's headers wait for the first token.
// crypto.randomUUID is missing where the page comes by plain HTTP.
const newRequestId = () => `try-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;

function timelineButton(id) {
  const button = element("button", "link", "Show its timeline");
  button.type = "button";
  button.addEventListener("click", () => {
    byId("search").value = id;
    byId("troubled").checked = false;
    byId("search").dispatchEvent(new Event("input"));
    byId("search").scrollIntoView({ block: "nearest" });
  });
  return button;
}

// The box follows the text, unless the reader has scrolled up.
function appendToAnswer(text) {
  const box = byId("answer");
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 4;
  box.append(text);
  if (atEnd) box.scrollTop = box.scrollHeight;
}

async function streamAnswer(id, signal) {
  const [path, body] = promptRequest();
  const headers = { "Content-Type": "application/json", "X-Request-Id": id };
  for await (const { choices: [choice] } of chunks(await call(path, { method: "POST", headers, body: JSON.stringify(body), signal }))) {
    appendToAnswer(choice?.text ?? choice?.delta?.content ?? "");
  }
}

// Stop must work whatever is in the form by then.
function setAnswering(controller) {
  answering = controller;
  byId("send").textContent = answering ? "Stop" : "Send";
  byId("send").formNoValidate = answering !== null;
}

async function sendPrompt() {
  const id = newRequestId();
  setAnswering(new AbortController());
  byId("answer").replaceChildren();
  byId("answer-note").replaceChildren(element("code", "", id), " ", timelineButton(id));
  try {
    await streamAnswer(id, answering.signal);
  } catch (error) {
    byId("answer-note").prepend(answering.signal.aborted ? "Stopped." : element("span", "bad", error.message), " ");
  }
  setAnswering(null);
}

byId("prompt-form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (answering) answering.abort();
  else sendPrompt();
});

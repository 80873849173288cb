// The list of requests, which /cluster/recent fills.

const mostRunning = 10;
const mostEnded = 20;

// The rows on the page, each with its request, and the query that they answer. A row is
// changed in place, so that it keeps the focus and stays open.
let requestRows = new Map();
let shownQuery = "";
// Answers may overtake each other, and only the newest question's counts.
let latestQuestion = 0;

// A serial starts again with the proxy.
const keyOf = (request) => `${request.serial} ${request.arrived}`;
const soughtId = () => byId("search").value.trim();
const recent = (query) => get(`cluster/recent?${new URLSearchParams(query)}`);

function requestRow(request) {
  const node = requestRows.get(keyOf(request))?.node
    ?? Object.assign(element("details", "", element("summary", ""), element("div", "")), { open: soughtId() !== "" });
  show(node.firstChild, ...timelineSummary(request));
  show(node.lastChild, ...timelineDetails(request));
  return [keyOf(request), { node, request }];
}

// Moves no row that is in its place already: a node that is moved loses the focus.
function showRequests(requests) {
  const list = byId("requests");
  requestRows = new Map(requests.map(requestRow));
  const nodes = [...requestRows.values()].map((row) => row.node);
  for (const old of [...list.children]) if (!nodes.includes(old)) old.remove();
  nodes.forEach((node, i) => node === list.children[i] || list.insertBefore(node, list.children[i] ?? null));
}

// While somebody reads the list or tabs through it, no row comes or goes.
const isInUse = () => byId("requests").querySelector(soughtId() ? ":focus-visible" : ":focus-visible, [open]") !== null;

// Returns the requests on the page as they are now. One that has ended may no longer be listed.
function followShown(listed) {
  return Promise.all([...requestRows].map(async ([key, { request }]) => {
    const among = (answer) => [...answer.running, ...answer.requests].find((each) => keyOf(each) === key);
    if (!request.phase) return request;
    return among(listed) ?? among(await recent({ id: request.attempts.at(-1)?.decode_request_id ?? request.id })) ?? request;
  }));
}

function reachNote({ ended_reach: ended, refused_reach: refused }) {
  const part = ({ requests, complete, seconds }, what) =>
    complete ? `all that ${what} since this proxy started` : `the last ${requests.toLocaleString()} that ${what} (${roughly(seconds)} back)`;
  return `Search covers the requests in flight, ${part(ended, "ended")}, and ${part(refused, "were refused")}.`;
}

async function refreshRequests() {
  const question = ++latestQuestion;
  const query = { id: soughtId(), troubled: byId("troubled").checked };
  const answer = await recent(query);
  const held = shownQuery === JSON.stringify(query) && isInUse();
  const requests = held ? await followShown(answer) : [...answer.running.slice(0, mostRunning), ...answer.requests.slice(0, mostEnded)];
  if (question !== latestQuestion) return;
  if (shownQuery !== JSON.stringify(query)) requestRows = new Map();
  shownQuery = JSON.stringify(query);
  showRequests(requests);

  const whenEmpty = query.id ? "No recent request through this proxy has that id." : query.troubled ? "None has had trouble." : "No request has come yet.";
  show(byId("requests-note"), [
    !requests.length && whenEmpty,
    held && "The list is paused while a request is open or has the focus.",
    !held && answer.running.length > mostRunning && `Of those in flight, the ${mostRunning} oldest are shown.`,
  ].filter(Boolean).join(" "));
  show(byId("reach"), reachNote(answer));
}

// The parts of the page that /cluster fills.

const cell = (...children) => element("td", "", element("div", "", ...children));
const numberCell = (value) => element("td", "number", element("div", "", value.toLocaleString()));
const cause = (text, tone = "bad") => text && element("div", `cause ${tone}`, text);
const roleCell = (role) => cell(role && element("span", `phase ${role}`, role));

// Each cell carries its heading, since a narrow screen shows a row as a list.
function showRows(id, rows, whenEmpty) {
  const headings = [...byId(id).parentElement.querySelectorAll("th")].map((heading) => heading.textContent);
  for (const row of rows) [...row.cells].forEach((each, i) => (each.dataset.heading = headings[i]));
  const note = Object.assign(element("td", "muted", whenEmpty), { colSpan: headings.length });
  show(byId(id), ...(rows.length ? rows : [element("tr", "", note)]));
}

function tile(title, value, detail) {
  return element("div", "card", element("span", "muted", title), element("strong", "", value), element("span", "muted", detail));
}

function showLatency({ latency, in_flight: inFlight }) {
  const { requests, refused, sampled } = latency;
  const basis = sampled < requests ? `, of the last ${sampled.toLocaleString()}` : "";
  const quantiles = (title, { p50, p99 }) =>
    p99 ? tile(title, duration(p50), `median; p99 ${duration(p99)}${basis}`) : tile(title, "–", "no recent request");
  const turnedAway = refused ? ` and ${refused.toLocaleString()} refused` : "";
  show(byId("latency"),
    tile("Requests in flight", inFlight.toLocaleString(), `${requests.toLocaleString()} ended${turnedAway} in the last ${latency.window_seconds} s`),
    quantiles("Time to first token", latency.time_to_first_token_seconds),
    quantiles("Time per output token", latency.time_per_output_token_seconds),
    quantiles("End to end", latency.e2e_seconds));
}

function poolCell({ role, blocks, held_blocks: held, cached_blocks: cached, host_blocks: host, disk_blocks: disk }) {
  if (!blocks) return cell();
  // As in `baton status`, 0% means none.
  const percent = (part) => `${Math.max(Math.min(1, part), Math.round((100 * part) / blocks))}%`;
  const bars = [{ name: role, start: 0, end: held }, { name: `${role} cached`, start: held, end: held + cached }];
  const tiers = [host && `${count(host, "block")} in host memory`, disk && `${count(disk, "block")} on disk`];
  return cell(track(blocks, bars.filter((bar) => bar.end > bar.start)), element("span", "muted", `${percent(held)} held, ${percent(cached)} cached`),
    cause(tiers.filter(Boolean).join(", "), "muted"));
}

function workerRow(worker, namesModel) {
  const tone = { ready: "good", unreachable: "bad", suspect: "bad" }[worker.state] ?? "warn";
  const serves = [
    namesModel && worker.model, worker.dtype, worker.tensor_parallel_size && `TP ${worker.tensor_parallel_size}`,
    worker.context_tokens && `context ${worker.context_tokens.toLocaleString()}`,
    worker.fingerprint && `weights ${worker.fingerprint.slice(0, 8)}`, worker.template && `template ${worker.template}`,
  ];
  const overruled = worker.template_in_use && worker.template_in_use !== worker.template;
  return element("tr", "",
    cell(element("code", "", worker.http_address || worker.grpc_address)), roleCell(worker.role),
    cell(element("span", tone, worker.state), cause(worker.cause)),
    numberCell(worker.requests), numberCell(worker.queued), numberCell(worker.prompt_tokens), poolCell(worker),
    cell(element("div", "cause muted", serves.filter(Boolean).join(", ")),
      cause(overruled && `template ${worker.template_in_use} is in use`, "warn")));
}

function departureRow({ http_address: address, role, drained, cause: why, seconds_ago: seconds }) {
  const tone = drained ? "muted" : "bad";
  const state = cell(element("span", tone, `${drained ? "left" : "lost"} ${roughly(seconds)} ago`), cause(why, tone));
  return element("tr", "departed", cell(element("code", "", address)), roleCell(role), Object.assign(state, { colSpan: 6 }));
}

function linkRow(link) {
  return element("tr", "",
    cell(element("code", "", `${link.prefill} → ${link.decode}`),
      cause(link.broken && `Broken, next try in ${Math.ceil(link.retry_seconds ?? 0)} s: ${link.cause}`)),
    cell(link.connector ?? "–"), numberCell(byteSize(link.bytes)), numberCell(link.transfers), numberCell(link.failures));
}

function showHealth({ workers, departed, links, warnings }) {
  const ready = workers.filter((worker) => worker.state === "ready").length;
  const lost = departed.filter((worker) => !worker.drained).length;
  const broken = links.filter((link) => link.broken).length;
  const tone = ready === 0 ? "bad" : ready < workers.length || lost || broken || warnings.length ? "warn" : "good";
  const words = [
    `${ready} of ${count(workers.length, "worker")} ready`, lost && `${lost} lost in the last 10 min`, broken && `${count(broken, "link")} broken`,
  ];
  show(byId("health"), element("span", tone, words.filter(Boolean).join(", ")));
  show(byId("warnings"), ...warnings.map((warning) => element("p", "", warning)));
}

function showSources(workers) {
  const total = {};
  for (const [source, tokens] of workers.flatMap((worker) => Object.entries(worker.prompt_sources ?? {}))) {
    total[source] = (total[source] ?? 0) + tokens;
  }
  const text = sourcesText(total);
  show(byId("sources"), text && `Prompt tokens that this proxy has sent to these workers: ${text}.`);
}

function showCluster(cluster) {
  const { workers, departed, links } = cluster;
  const models = [...new Set(workers.map((worker) => worker.model).filter(Boolean))].sort();
  showHealth(cluster);
  showLatency(cluster);
  showSources(workers);
  // What needs attention comes first, since a long table scrolls.
  const inOrder = workers.toSorted((a, b) => (a.state === "ready") - (b.state === "ready") || b.role.localeCompare(a.role));
  showRows("workers", [
    ...departed.filter((worker) => !worker.drained).map(departureRow),
    ...inOrder.map((worker) => workerRow(worker, models.length > 1)),
    ...departed.filter((worker) => worker.drained).map(departureRow),
  ], "No worker has joined.");
  showRows("links", links.toSorted((a, b) => b.broken - a.broken).map(linkRow), "No KV has moved between these workers yet.");

  show(byId("models"), models.join(", "));
  showModels(models);
}

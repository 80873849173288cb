// Everything from the server reaches the page through element(), as text.

const byId = (id) => document.getElementById(id);

// A child that is false, 0 or empty is left out, so that `condition && child` works.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// Leaves a node alone if nothing has changed, so that a selection in it survives.
function show(node, ...children) {
  const fresh = node.cloneNode();
  fresh.append(...children.filter(Boolean));
  if (!fresh.isEqualNode(node)) node.replaceChildren(...fresh.childNodes);
}

// Each bar runs from start to end, out of whole.
function track(whole, bars) {
  return element("span", "track", ...bars.map(({ name, start, end }) => {
    const bar = element("span", name);
    bar.style.left = `${(100 * start) / (whole || 1)}%`;
    bar.style.width = `${(100 * (end - start)) / (whole || 1)}%`;
    return bar;
  }));
}

function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(seconds < 100 ? 2 : 0)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

const roughly = (seconds) => (seconds < 120 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60).toLocaleString()} min`);

function byteSize(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(bytes || 1) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

// Says where prompt tokens came from, or is empty if there are none.
function sourcesText(sources = {}) {
  const phrases = { computed: "computed", pool: "from the pool", host: "from host memory", disk: "from disk", peer: "from a peer" };
  return Object.entries(phrases).filter(([source]) => sources[source]).map(([source, phrase]) => `${sources[source].toLocaleString()} ${phrase}`).join(", ");
}

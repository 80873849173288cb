// Polls the proxy, and asks for the API key when it is refused.

const pollMilliseconds = 1000;

function askForKey() {
  if (!byId("key-form").hidden) return;
  const refused = sessionStorage.getItem(keyItem) !== null;
  sessionStorage.removeItem(keyItem);
  show(byId("key-message"), refused ? element("span", "bad", "That key was refused.") : "This cluster needs its API key.");
  show(byId("health"));
  byId("main").hidden = true;
  byId("key-form").hidden = false;
  byId("key").focus();
}

async function refresh() {
  if (document.hidden || !byId("key-form").hidden) return;
  const key = sessionStorage.getItem(keyItem);
  try {
    showCluster(await get("cluster"));
    byId("main").hidden = false;
    await refreshRequests();
    byId("main").classList.remove("stale");
  } catch (error) {
    if (key !== sessionStorage.getItem(keyItem)) return; // about a key that has been replaced
    if (error.status === 401) return askForKey();
    show(byId("health"), element("span", "bad", `The proxy does not answer: ${error.message}`));
    byId("main").classList.add("stale");
  }
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(keyItem, byId("key").value.trim());
  byId("key").value = "";
  byId("key-form").hidden = true;
  refresh();
});
byId("search").addEventListener("input", refresh);
byId("troubled").addEventListener("input", refresh);

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, pollMilliseconds));
}

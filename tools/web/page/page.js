// Keeps the page up to date by polling the server while the page is visible.

const token = new URLSearchParams(location.search).get("token");

function showTrouble(text, isStale) {
  byId("trouble").hidden = !text;
  byId("trouble").textContent = plain(`${isStale ? "Out of date: " : ""}${text}`);
  document.body.classList.toggle("stale", isStale);
}

// Polls a route, and returns a function that asks again at once. Only the reply to the latest
// request is used.
function poll(pathOf, pauseMs, onReply, onFailure) {
  let timer, latest = 0;

  async function refresh() {
    const number = ++latest;
    clearTimeout(timer);
    try {
      const reply = await fetch(pathOf(), {
        headers: {Authorization: `Bearer ${token}`}, signal: AbortSignal.timeout(60000),
      }).catch(() => { throw new Error("gpool web does not answer"); });
      if (!reply.ok) throw new Error((await reply.text()).trim());
      const body = await reply.json();
      if (number === latest) onReply(body);
    } catch (error) {
      if (number === latest) onFailure(error.message);
    }
    if (number === latest && !document.hidden) timer = setTimeout(refresh, pauseMs);
  }

  document.addEventListener("visibilitychange", refresh);
  refresh();
  return refresh;
}

byId("find").addEventListener("input", poll(
  () => `api/grid?find=${encodeURIComponent(byId("find").value.trim())}`, 1000,
  grid => {
    showGrid(grid);
    showTrouble(grid.trouble ?? grid.warning, grid.trouble !== null);
  },
  cause => showTrouble(cause, true)));

byId("days").addEventListener("change", poll(
  () => `api/usage?days=${byId("days").value}`, 30000, showUsage,
  cause => { byId("usage-note").textContent = plain(cause); }));

// Draws the map of GPUs and the queue, from the reply of /api/grid.

function duration(seconds) {
  const whole = Math.max(Math.floor(seconds), 0), two = number => String(number).padStart(2, "0");
  const days = Math.floor(whole / 86400), hours = Math.floor(whole / 3600) % 24;
  const minutes = Math.floor(whole / 60) % 60;
  if (whole < 3600) return `${minutes}:${two(whole % 60)}`;
  return `${days ? days + "-" : ""}${two(hours)}:${two(minutes)}:${two(whole % 60)}`;
}

function gauge(name, share) {
  const bar = html("div", {});
  bar.style.width = `${Math.min(100 * share, 100)}%`;
  return html("div", {class: "gauge", title: name}, bar);
}

function gpuTile(gpu) {
  const gib = mib => (mib / 1024).toFixed(mib < 10240 && mib > 0 ? 1 : 0);
  const hasMemory = gpu.mem_mib !== null && gpu.used_mib !== null;
  const isMeasured = gpu.percent !== null;
  const detail = gpu.job ? `${gpu.user} · ${gpu.job}`
    : gpu.fault ?? gpu.why_not_free ?? (gpu.needs ? `needs ${gpu.needs}` : "");
  const memory = gpu.mem_mib && `${hasMemory ? gib(gpu.used_mib) + "/" : ""}${gib(gpu.mem_mib)}G`;
  return html("div", {class: `gpu ${gpu.state}`, title: `GPU ${gpu.index}, ${gpu.model} ${detail}`},
    html("small", {}, memory),
    html("b", {}, gpu.state === "busy" && isMeasured ? `${gpu.percent}%` : gpu.state),
    html("p", {}, detail),
    isMeasured ? gauge("utilization", gpu.percent / 100) : null,
    hasMemory ? gauge("memory", gpu.used_mib / gpu.mem_mib) : null);
}

function nodeRow(node) {
  const models = [...new Set(node.gpus.map(gpu => gpu.model))].join(", ");
  return html("div", {class: "node"},
    html("div", {},
      html("b", {}, node.name),
      node.state === "up" ? null : html("em", {class: node.state}, node.state),
      html("small", {}, models || "no GPUs"),
      html("small", {}, node.reason ?? node.why_not_free)),
    html("div", {class: "gpus"}, node.gpus.map(gpuTile)));
}

function jobRow(job, now) {
  const cell = (kind, text) => html("td", {class: kind}, text);
  return html("tr", {},
    cell("number", job.id), cell("", job.user),
    cell("text", (job.name ?? "") + (job.array_index === null ? "" : `[${job.array_index}]`)),
    cell(job.state, job.state), cell("number", job.ordinal),
    cell("", job.gpus ? `${job.gpus} ${job.gpu_model ?? ""}` : null),
    cell("number", duration(job.elapsed_s ?? now - job.submitted_at)),
    cell("number", job.time_limit_s && duration(job.time_limit_s)),
    cell("text", [job.node, job.reason].filter(Boolean).join(": ")));
}

function showGrid(grid) {
  const states = Object.entries(grid.gpus);
  const all = states.reduce((sum, [, number]) => sum + number, 0);
  const map = grid.nodes.flatMap((node, place) =>
    node.site === grid.nodes[place - 1]?.site ? [nodeRow(node)]
      : [html("h3", {}, `Site ${node.site}`), nodeRow(node)]);
  const elsewhere = grid.free_gpus_elsewhere ? ` (${grid.free_gpus_elsewhere} only with --site)` : "";

  byId("totals").textContent = `${grid.gpus.free} of ${count(all, "GPU")} free${elsewhere} · ` +
    `${count(grid.running, "job")} running · ${grid.waiting.toLocaleString("en")} waiting`;
  document.title = `${grid.gpus.free} free · gpool`;
  show(byId("gpu-states"), states.filter(([, number]) => number).map(([state, number]) =>
    html("span", {class: state}, html("i", {}), `${number} ${state}`)));
  show(byId("map"), map.length ? map : [html("p", {class: "note"}, "No node has joined.")]);
  show(byId("queue"), grid.jobs.map(job => jobRow(job, grid.now)));
  byId("queue-note").textContent =
    grid.jobs_found > grid.jobs.length ? `The first ${grid.jobs.length} of ${count(grid.jobs_found, "job")}.`
      : grid.jobs_found ? "" : byId("find").value ? "No job matches."
        : grid.running + grid.waiting ? "Reading the queue…" : "No job runs or waits.";
}

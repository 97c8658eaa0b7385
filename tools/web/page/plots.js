// Draws each day's GPU-hours and cost as bars stacked by user, from the reply of /api/usage.

const COLOURS = ["#3b76d6", "#e8892b", "#2fa36b", "#d1495b", "#8d67c9", "#1fa8b8", "#b5a027"];
const OTHERS = {name: "all others", colour: "#8a93a3"};
const PLOT = {width: 580, height: 230, left: 52, top: 10, bottom: 24};
const DAY_MS = 86400000;

const figure = number => number.toLocaleString("en", number < 100
  ? {maximumSignificantDigits: 3} : {maximumFractionDigits: 0});

function sumBy(rows, keyOf, amountOf) {
  const sums = new Map();
  for (const row of rows) sums.set(keyOf(row), (sums.get(keyOf(row)) ?? 0) + amountOf(row));
  return sums;
}

// Returns the smallest step, of 1, 2 or 5 times a power of ten, of which five reach `most`.
function tickStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  return [1, 2, 5, 10].map(factor => factor * power).find(step => 5 * step >= most);
}

function plot(title, unit, usage, series, amountOf) {
  const days = Array.from({length: usage.days}, (_, place) =>
    new Date(Date.parse(usage.first_day) + place * DAY_MS).toISOString().slice(0, 10));
  const seriesOf = row => series.find(each => each.name === row.user) ?? OTHERS;
  const most = Math.max(...sumBy(usage.rows, row => row.day, amountOf).values());
  const step = tickStep(most), ticks = Math.ceil(most / step);
  const floor = PLOT.height - PLOT.bottom, scale = (floor - PLOT.top) / (ticks * step);
  const pitch = (PLOT.width - PLOT.left) / days.length, marks = [], keys = [], stacked = new Map();

  for (let tick = 0; tick <= ticks; tick++) {
    const y = floor - tick * step * scale;
    marks.push(svg("line", {x1: PLOT.left, x2: PLOT.width, y1: y, y2: y}),
      svg("text", {x: PLOT.left - 6, y: y + 4, "text-anchor": "end"}, figure(tick * step)));
  }
  for (let place = days.length - 1; place >= 0; place -= Math.ceil(days.length / 7)) {
    const x = Math.min(PLOT.left + (place + 0.5) * pitch, PLOT.width - 18);
    marks.push(svg("text", {x, y: floor + 17, "text-anchor": "middle"}, days[place].slice(5)));
  }
  for (const each of [...series, OTHERS]) {
    const amounts = sumBy(usage.rows.filter(row => seriesOf(row) === each), row => row.day, amountOf);
    const total = [...amounts.values()].reduce((sum, amount) => sum + amount, 0);
    const key = html("span", {}, html("i", {}), `${each.name} ${figure(total)}`);

    key.style.setProperty("--colour", each.colour);
    if (total > 0) keys.push(key);
    for (const [day, amount] of amounts) {
      stacked.set(day, (stacked.get(day) ?? 0) + amount);
      marks.push(svg("rect", {
        x: PLOT.left + (days.indexOf(day) + 0.1) * pitch, y: floor - stacked.get(day) * scale,
        width: 0.8 * pitch, height: amount * scale, fill: each.colour,
      }, svg("title", {}, `${day}, ${each.name}: ${figure(amount)} ${unit}`)));
    }
  }
  return html("figure", {}, html("figcaption", {}, title),
    svg("svg", {viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title}, marks),
    html("div", {class: "legend"}, keys));
}

function showUsage(usage) {
  const hours = row => row.gpu_hours, cost = row => Number(row.cost);
  const series = [...sumBy(usage.rows, row => row.user, hours)].sort((a, b) => b[1] - a[1])
    .slice(0, COLOURS.length).map(([name], place) => ({name, colour: COLOURS[place]}));
  const currency = usage.rows[0]?.currency ?? "";
  const plots = [["GPU-hours per day", "GPU-hours", hours],
    [`Cost per day${currency && ", " + currency}`, currency, cost]]
    .filter(([, , amountOf]) => usage.rows.some(row => amountOf(row) > 0))
    .map(([title, unit, amountOf]) => plot(title, unit, usage, series, amountOf));

  show(byId("plots"), plots);
  byId("usage-note").textContent = plots.length ? "" : "No GPU was used in this period.";
}

// Asks for the view once a second and draws it. Whatever comes from the cluster enters the page as text nodes only.

import { drawMap, parts } from "/map.js";

const INTERVAL = 1000;
/** An explanation runs the scheduler several times, so it takes at most a quarter of the time. */
const WHY_REST = 3;
const UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];

const byId = (id) => document.getElementById(id);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const address = new URLSearchParams(location.hash.slice(1));
let view;
let resourceName = address.get("resource");
/** As `namespace/kind/name`. Until the user chooses, the oldest that waits is explained. */
let chosen = address.get("why");
let explained;
let nodeAt = () => undefined;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== undefined && child !== null && child !== false));
  return made;
}

const quiet = (text) => element("span", { className: "quiet" }, text);
const pill = (text, tone, title = "") => element("span", { className: `pill ${tone}`, title }, text);
const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);
/** `cpu=2,memory=1Gi,nvidia.com/gpu=1` as `2 cpu · 1Gi · 1 gpu`. */
const brief = (size) =>
  size
    .split(",")
    .map((part) => part.replace(/^(?:.*\/)?(.*)=(.*)$/, "$2 $1").replace(/ memory$/, ""))
    .join(" · ");
const matches = (...texts) => texts.some((text) => text.includes(byId("filter").value.trim().toLowerCase()));

/** Leaves alone what has not changed, so that focus and selected text stay. */
function fill(id, ...children) {
  const [old, fresh] = [byId(id), byId(id).cloneNode()];
  fresh.append(...children.flat());
  if (!old.isEqualNode(fresh)) old.replaceChildren(...fresh.childNodes);
}

function amount(resource, value) {
  const name = view.resources[resource];
  const short = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 100 ? 1 : 0 });
  if (name === "cpu") return value > 0 && value < 1000 ? `${value}m` : short(value / 1000);
  const isBytes = /^(memory|ephemeral-storage|hugepages-.*)$/.test(name) && value > 0;
  const power = isBytes ? Math.min(UNITS.length - 1, Math.floor(Math.log2(value) / 10)) : 0;
  return short(value / 1024 ** power) + UNITS[power];
}

function span(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const [length, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
  ].find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / length)}${unit}`;
}

function bar(amounts, whole, marks = {}) {
  const piece = (className, side, value) => {
    const made = element("i", { className });
    made.style[side] = `${Math.min(100, (100 * value) / (whole || 1))}%`;
    return made;
  };
  const pieces = ["running", "releasing", "reserved"].map(
    (name, part) => amounts[part] > 0 && piece(name, "width", amounts[part]),
  );
  const lines = Object.entries(marks).map(
    ([name, value]) => value !== null && value <= whole && piece(name, "left", value),
  );
  return element("div", { className: "bar" }, pieces, lines);
}

/** A title that ends in # heads numbers, and one that ends in ~ heads prose. A row is its cells, and what it is about. */
function table(id, count, nothing, titles, rows) {
  const classes = titles.map((title) => ({ className: { "#": "number", "~": "wraps" }[title.at(-1)] ?? "" }));
  const head = element(
    "tr",
    {},
    titles.map((title, column) => element("th", classes[column], title.replace(/[#~]$/, ""))),
  );
  const body = rows.map(({ cells, subject }) => {
    const row = element(
      "tr",
      {},
      cells.map((cell, column) => element("td", classes[column], cell)),
    );
    if (subject) row.dataset.subject = subject;
    row.classList.toggle("chosen", subject !== undefined && subject === wanted());
    return row;
  });
  fill(`${id}-count`, rows.length < count ? `${rows.length} of ${count.toLocaleString("en")}` : `${count}`);
  fill(id, rows.length ? element("table", {}, head, body) : quiet(count ? "None matches the filter." : nothing));
}

const link = (namespace, name) => [quiet(`${namespace} `), element("button", { title: "Why does it wait?" }, name)];

function drawTotals(capacities) {
  const card = (title, figure, rest, last) =>
    element(
      "div",
      { className: "total" },
      element("span", {}, title),
      element("p", {}, element("b", {}, figure), rest),
      last,
    );
  const cards = view.resources.map((name, resource) => {
    const sums = [0, 0, 0];
    view.nodes.forEach((node) => parts(node, resource).forEach((value, part) => (sums[part] += value)));
    const whole = capacities[resource];
    return card(name, amount(resource, sums[0] + sums[1]), `of ${amount(resource, whole)}`, bar(sums, whole));
  });
  const { items, total: count } = view.waiting;
  const containers = total(items.map((one) => one.count)).toLocaleString("en") + (items.length < count ? "+" : "");
  const oldest = items.length ? `the oldest for ${span(Date.now() - items[0].sinceMilliseconds)}` : "";
  fill("totals", cards, card("waiting", containers, containers === "1" ? "container" : "containers", quiet(oldest)));
}

function drawQueues(resource, capacity) {
  const cell = (value) => (value ? amount(resource, value) : quiet("–"));
  const rows = view.queues
    .filter((queue) => matches(queue.name))
    .map((queue) => {
      const [used, releasing, reserved, pending, guaranteed, max] = [
        "used",
        "releasing",
        "reserved",
        "pending",
        "guaranteed",
        "max",
      ].map((figure) => queue[figure][resource]);
      const name = element(queue.depth ? "span" : "b", {}, queue.depth > 0 && quiet("└ "), queue.name);
      name.style.marginLeft = `${14 * Math.max(0, queue.depth - 1)}px`;
      const state = queue.state !== "Open" ? queue.state : queue.problems.length > 0 && "ScaledDown";
      const picture = bar([used - releasing - reserved, releasing, reserved], Math.max(capacity, used), {
        guarantee: guaranteed || null,
        limit: max,
      });
      const title = [name, state && pill(state, "warning", queue.problems.join("; "))];
      return { cells: [title, picture, cell(used), cell(guaranteed), max === 0 ? "0" : cell(max), cell(pending)] };
    });
  table(
    "queues",
    view.queues.length,
    "There are no queues.",
    ["Queue", "", "Used#", "Guaranteed#", "Max#", "Pending#"],
    rows,
  );
}

function drawNodes(resource) {
  const nodes = view.nodes.filter((node) => matches(node.name));
  const states = Object.entries(Object.groupBy(nodes, (node) => node.state.toLowerCase()));
  fill("nodes-count", states.map(([state, all]) => `${all.length.toLocaleString("en")} ${state}`).join(" · ") || "0");
  nodeAt = drawMap(byId("map"), nodes, resource);
  if (!byId("map").matches(":hover")) tellOfNode(nodes.length === 1 ? nodes[0] : undefined);
}

function tellOfNode(node) {
  if (!node)
    return fill(
      "node",
      "Point at a node for its figures. A dot marks a reservation, and a slash a node that takes no work.",
    );
  const figures = view.resources.flatMap((name, resource) =>
    node.capacity[resource]
      ? `${name} ${amount(resource, node.allocated[resource])} of ${amount(resource, node.capacity[resource])}`
      : [],
  );
  fill("node", element("b", {}, node.name), ["", node.state, ...figures, ...node.problems].join(" · "));
}

function drawLists() {
  const waiting = view.waiting.items
    .filter((one) => matches(one.namespace, one.name, one.queue))
    .map((one) => ({
      subject: `${one.namespace}/${one.name}`,
      cells: [
        link(one.namespace, one.name),
        one.queue,
        [`${one.count} × `, quiet(brief(one.size))],
        one.reason && pill(one.reason, "warning", one.message),
        span(Date.now() - one.sinceMilliseconds),
      ],
    }));
  table("waiting", view.waiting.total, "Nothing waits.", ["Work", "Queue", "Size~", "Reason", "For#"], waiting);

  const reservations = view.reservations.items
    .filter((one) => matches(one.namespace, one.pod, one.queue, one.node))
    .map((one) => ({
      subject: `${one.namespace}/pod/${one.pod}`,
      cells: [
        link(one.namespace, one.pod),
        [one.handedOffFrom.map((node) => quiet(`${node} → `)), one.node].flat(),
        one.lacks ? brief(one.lacks) : quiet("a port, a tag or its gang"),
        span(Date.now() - one.since),
      ],
    }));
  table(
    "reservations",
    view.reservations.total,
    "No node is reserved.",
    ["Pod", "Node~", "Still lacks~", "For#"],
    reservations,
  );

  const tones = { Pending: "warning", InProgress: "good", RollingBack: "bad", RolledBack: "bad" };
  const resizes = view.resizes.items
    .filter((one) => matches(one.namespace, one.pod))
    .map((one) => ({
      subject: `${one.namespace}/pod/${one.pod}`,
      cells: [
        link(one.namespace, one.pod),
        [quiet(`${brief(one.from)} → `), brief(one.to)],
        pill(one.state, tones[one.state], one.message),
        one.deadline ? `in ${span(one.deadline - Date.now())}` : "",
      ],
    }));
  table("resizes", view.resizes.total, "No resize is in flight.", ["Pod", "Size~", "State", "Deadline#"], resizes);
}

function draw() {
  if (!view) return;
  const start = performance.now();
  const capacities = view.resources.map((_, resource) => total(view.nodes.map((node) => node.capacity[resource])));
  const pressure = capacities.map(
    (capacity, resource) => total(view.nodes.map((node) => node.allocated[resource])) / (capacity || 1),
  );
  // The scarcest resource is shown first.
  if (!view.resources.includes(resourceName)) resourceName = view.resources[pressure.indexOf(Math.max(...pressure))];
  const resource = view.resources.indexOf(resourceName);
  fill("address", view.address);
  fill(
    "resources",
    view.resources.map((name) => element("button", { value: name, ariaPressed: `${name === resourceName}` }, name)),
  );
  fill(
    "alerts",
    [
      view.trouble && `This may be out of date: ${view.trouble}`,
      view.isControllerRunning === false &&
        "No controller holds the Lease. Nothing is placed, and the figures may be old.",
      view.paused.placement && "Placement is paused, and preemption with it.",
      view.paused.preemption && !view.paused.placement && "Preemption is paused.",
      view.unseen.length > 0 && `You may not read ${view.unseen.join("; nor ")}.`,
    ]
      .filter(Boolean)
      .map((text) => element("p", {}, text)),
  );
  drawTotals(capacities);
  drawQueues(resource, capacities[resource]);
  drawNodes(resource);
  drawLists();
  if (wanted() !== explained) explain();
  document.body.dataset.drawMilliseconds = Math.round(performance.now() - start);
}

function wanted() {
  const [oldest] = view.waiting.items;
  return chosen ?? (oldest && `${oldest.namespace}/${oldest.name}`);
}

let explaining = 0;

/** Keeps the explanation fresh until another is wanted. */
async function explain() {
  const [subject, turn] = [(explained = wanted()), ++explaining];
  byId("why").hidden = !subject;
  fill("why", quiet("Working it out…"));
  while (subject && turn === explaining) {
    const start = performance.now();
    if (!document.hidden) {
      const content = await explanation(subject).catch(() => quiet("The plugin does not answer."));
      if (turn === explaining) fill("why", content);
    }
    await sleep(2 * INTERVAL + WHY_REST * (performance.now() - start));
  }
}

async function explanation(subject) {
  const response = await fetch(`/why/${subject.split("/").map(encodeURIComponent).join("/")}`);
  if (!response.ok) return quiet(await response.text());
  const { summary, sections } = await response.json();
  const line = ([[kind, content]]) =>
    kind === "table"
      ? element(
          "table",
          {},
          content.map((row) =>
            element(
              "tr",
              {},
              row.map((cell) => element("td", {}, cell)),
            ),
          ),
        )
      : element("p", { className: kind }, content);
  const body = sections.flatMap(({ title, lines }) => [
    element("h3", {}, title),
    ...lines.map(Object.entries).map(line),
  ]);
  return [element("h2", {}, summary), ...body];
}

function remember(key, value) {
  address.set(key, value);
  history.replaceState(null, "", `#${address}`);
  draw();
}

document.addEventListener("click", ({ target }) => {
  const [row, button] = [target.closest("tr[data-subject]"), target.closest("#resources button")];
  if (row) remember("why", (chosen = row.dataset.subject));
  if (button) remember("resource", (resourceName = button.value));
});
byId("map").addEventListener("pointermove", (event) => tellOfNode(nodeAt(event.offsetX, event.offsetY)));
byId("filter").addEventListener("input", draw);
addEventListener("resize", draw);

for (; ; await sleep(INTERVAL)) {
  if (document.hidden && view) continue;
  let isLive = true;
  try {
    const response = await fetch(`/view/${view?.version ?? 0}`);
    if (response.status !== 204) view = await response.json();
  } catch {
    isLive = false;
  }
  document.body.classList.toggle("stale", !isLive);
  const [textContent, tone] = !isLive
    ? ["The plugin does not answer", "bad"]
    : view.trouble
      ? ["Reconnecting", "warning"]
      : ["● Live", "good"];
  Object.assign(byId("status"), { textContent, className: `pill ${tone}` });
  draw();
}

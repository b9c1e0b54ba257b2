// Everything that is drawn over time: a card for each class, the answers and the refusals.

import { get, shard } from "./api.js";
import { Axis, Chart } from "./chart.js";
import { byId, element, setTexts } from "./dom.js";
import { clock, count, number } from "./format.js";

const MAX_SAMPLES = 900;

const CLASSES = [
  { name: "initial", purpose: "creates a shape" },
  { name: "existing", purpose: "reads, polls and streams" },
  { name: "subset", purpose: "queries the database" },
];

const STATUSES = { "2xx": "ok", "3xx": "existing", "4xx": "warning", "5xx": "critical", cut: "subset" };

const REASONS = { full: "subset", timeout: "warning", upstream: "critical", draining: "muted", quarantined: "existing" };

let samples = [];
let sampled; // the shard that they are of
let current; // the status, in the form of a sample
let epochs = [];
let cursor = null; // from 0 to 1 while the pointer is over a chart
const drawn = []; // the charts and axes

const cards = CLASSES.map(classCard);
byId("classes").append(...cards.map((card) => card.node));
byId("answers").append(tallies("Answers a second, by status", "answers", STATUSES), axis());
byId("refusals").append(tallies("Refusals a second, by reason", "refused", REASONS), axis());
byId("range").onchange = draw;

/** The time of the latest sample, after which to ask for more. */
const latest = () => samples.at(-1)?.time ?? 0;

export async function refreshTimeline(status) {
  if (sampled !== shard()) [sampled, samples] = [shard(), []];
  const fresh = await get("history", { since: latest() });
  samples = [...samples, ...fresh.filter((s) => s.time > latest())].slice(-MAX_SAMPLES);
  current = { classes: status.classes, adaptive_limit: status.classes[0].adaptive_limit ?? 0 };
  epochs = status.events.filter((e) => e.kind === "epoch").map((e) => Date.parse(e.time));
  if (!byId("range").querySelector(":checked")) chooseRange();

  status.classes.forEach((c, i) => cards[i].show(c));
  setTexts({
    "refusals-note": status.dry_run ? "if this were no dry run" : "by reason",
    "initial-note": [
      status.checks > 0 && `${count(status.checks, "check")} of doubted shapes under way.`,
      status.last_minute.traded > 0 && `${count(status.last_minute.traded, "download")} traded for existing permits in the last minute.`,
    ].filter(Boolean).join(" "),
  });
  draw();
}

/** Opens on the shortest range that shows all the trouble that the gate remembers. */
function chooseRange() {
  const trouble = samples.find((s) => s.refused || s.answers?.failed || s.upstream !== "up" || s.classes.some((c) => c.waiting > 0));
  const minutes = (latest() - (trouble?.time ?? latest())) / 60_000;
  const choices = [...byId("range").elements];
  (choices.find((choice) => choice.value >= minutes) ?? choices.at(-1)).checked = true;
}

function draw() {
  if (samples.length === 0) return;
  const to = latest();
  const from = to - byId("range").querySelector(":checked").value * 60_000;
  const view = {
    from, to, current,
    samples: samples.filter((s) => s.time >= from - 500),
    epochs: epochs.filter((time) => time >= from && time <= to),
  };
  if (cursor !== null) view.pointed = view.samples.find((s) => s.time >= from + cursor * (to - from) - 500);
  setTexts({ cursor: view.pointed ? `at ${clock(view.pointed.time)}` : "" });
  for (const part of drawn) part.draw(view);
}

function classCard({ name, purpose }, i) {
  const held = [
    { label: "in use", tone: name, value: (s) => s.classes[i].in_use },
    { label: "limit", tone: "muted", bound: true, value: (s) => s.classes[i].limit },
  ];
  if (name === "initial") held.push({ label: "adaptive limit", tone: "ok", bound: true, value: (s) => s.adaptive_limit });
  const queued = [
    { label: "waiting", tone: "warning", value: (s) => s.classes[i].waiting },
    { label: "refused, due back", tone: "critical", value: (s) => s.classes[i].returning },
  ];

  const inUse = element("b");
  const limit = element("span", { id: `${name}-limit` });
  const waiting = element("b", { id: `${name}-waiting` });
  const queue = element("span", {}, waiting, "waiting");
  const meter = element("progress", { "aria-label": `${name} permits in use` });
  return {
    node: element("section", { class: "card class", "data-tone": name },
      element("header", {}, element("h3", { class: "dot" }, name), element("p", {}, purpose)),
      element("div", { class: "figures" }, element("span", {}, inUse, "of ", limit, " in use"), queue),
      meter,
      chart(`${name} permits in use`, held),
      chart(`${name} requests waiting`, queued),
      axis(),
      element("p", { class: "details", id: `${name}-note` })),
    show(c) {
      inUse.textContent = number(c.in_use);
      limit.textContent = number(c.limit);
      waiting.textContent = number(c.waiting);
      queue.classList.toggle("queued", c.waiting > 0);
      meter.value = c.in_use / Math.max(1, c.limit);
    },
  };
}

function tallies(title, field, tones) {
  return chart(title, Object.entries(tones).map(([label, tone]) => ({ label, tone, tally: true, value: (s) => s[field]?.[label] ?? 0 })));
}

function chart(title, series) {
  drawn.push(new Chart(title, series, (place) => {
    cursor = place;
    draw();
  }));
  return drawn.at(-1).node;
}

function axis() {
  drawn.push(new Axis());
  return drawn.at(-1).node;
}

// The overview, the list of actors, and the page of one actor.

import { use } from "./api.js";
import { offers, summaries } from "./components.js";
import { h } from "./dom.js";
import { count, plain, rate } from "./format.js";
import { choice, linkTo, state } from "./state.js";
import * as ui from "./widgets.js";

const ROWS = 50;
const ATTENTION = 6;

const isSupervisor = (row) => row.type === null;
const parentOf = (path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0));
const word = (row) => row.trouble ?? row.status;

const FIGURES = [
  ["Queued", (row) => ui.figure(row.depth), "number"],
  ["Msg / s", (row) => ui.figure(row.rate, rate), "number"],
  ["Restarts", (row) => ui.figure(row.restarts), "number restarts"],
];

function lastFailure({ last_failure, failed_ago }) {
  const title = last_failure && `${plain(failed_ago)} ago: ${last_failure}`;
  return title && h("div.line", { title }, last_failure);
}

function tiles(row) {
  const tile = (label, name, format) => ui.tile(label, row[name], row.charts[name], format);
  return h(
    "div.tiles",
    null,
    tile("Messages / s", "rate", rate),
    tile("Queued", "depth"),
    tile("Restarts", "restarts"),
    isSupervisor(row) && tile("Actors", "actors"),
  );
}

function attention({ attention, system }) {
  const item = (row) =>
    h("li", { key: row.path }, ui.badge(row.trouble), ui.actorLink(row.path), h("div.clamp", { title: row.why }, row.why));
  const shown = attention.slice(0, ATTENTION);
  const more = system.in_trouble > shown.length;
  return ui.card(
    "Needs attention",
    more && h("a", { href: linkTo({ view: "actors" }) }, `All ${count(system.in_trouble)}`),
    shown.length ? h("ul.attention", null, shown.map(item)) : ui.empty("Nothing is slow, stuck or failing."),
  );
}

function branch(row, isOpen, toggle) {
  const level = row.path.split("/").length - 1;
  const label = `${isOpen ? "Close" : "Open"} ${row.path}`;
  return h(
    "div.branch",
    null,
    Array.from({ length: level }, () => h("span.indent")),
    row.children > 0
      ? h("button.twist", { "aria-expanded": String(isOpen), "aria-label": label, onclick: toggle })
      : h("span.twist"),
    ui.dot(isOpen || !row.worst ? word(row) : row.worst),
    ui.actorLink(row.path, row.path.split("/").at(-1)),
    row.trouble && ui.badge(row.trouble, row.why),
    row.left > 0 && isOpen && h("a.more", { href: linkTo({ view: "actors" }), onclick: findUnder(row) }, `${count(row.left)} more`),
  );
}

function findUnder(row) {
  return () => state.choices.set("actors", `${row.path}/`);
}

/** The console's own branch starts closed. */
function tree(consolePath) {
  const all = use("tree").data?.rows ?? [];
  const openness = (path) => choice(`open ${path}`, path !== consolePath);
  const visible = new Map();
  for (const row of all) {
    const parent = visible.get(parentOf(row.path));
    if (row !== all[0] && !(parent && openness(parent.path)[0])) continue;
    if (parent) parent.left -= 1;
    visible.set(row.path, { ...row, left: row.children });
  }
  const name = (row) => {
    const [isOpen, set] = openness(row.path);
    return branch(row, isOpen, () => set(!isOpen));
  };
  const columns = [
    ["Actor", name],
    ["", (row) => ui.chart(row.charts.rate ?? []), "trend optional"],
    ...FIGURES,
    ["Last failure", lastFailure, "failure optional"],
  ];
  return ui.card("Supervision tree", null, ui.table(columns, [...visible.values()], (row) => row.path));
}

export function overview(data) {
  const side = summaries(data.components);
  return [
    tiles(data.system),
    attention(data),
    h("div.columns", null, tree(data.console), side.length > 0 && h("aside", null, side)),
  ];
}

export function actors() {
  const [find, box] = ui.search("actors", "Find by path");
  const [order, orders] = ui.options("order", ["worst", "depth", "rate", "restarts"]);
  const [from, pager] = ui.paging(`actors ${order} ${find}`);
  const { data } = use("actors", { find: find || null, order, from, limit: ROWS });
  const columns = [
    ["Actor", (row) => ui.actorLink(row.path), "name"],
    ["State", (row) => ui.badge(word(row))],
    ...FIGURES,
    ["Handled", (row) => ui.figure(row.handled), "number optional"],
    ["Why", (row) => h("div.clamp", null, row.why ?? row.last_failure), "prose"],
  ];
  const body = data && (data.total ? ui.table(columns, data.rows, (row) => row.path) : ui.empty("No actor matches."));
  return ui.card("Actors", [box, orders], body, data && pager(data));
}

export function actor(path) {
  const { data: row, error } = use("actor", { actor: path });
  if (!row) return error && ui.empty(error);
  const { report, buttons, lists } = isSupervisor(row) || row.status === "stopped" ? {} : offers(row);
  const { health, handled, unhandled, stalls } = row;
  const facts = isSupervisor(row) ? { actors: row.actors, "in trouble": row.in_trouble } : { health, handled, unhandled, stalls, type: row.type };
  const below = h("a", { href: linkTo({ view: "actors" }), onclick: findUnder(row) }, "Its actors");
  return [
    ui.card(
      [h("span.path", null, path), ui.badge(word(row))],
      isSupervisor(row) ? below : buttons,
      row.why && row.why !== row.last_failure && h("p.problem", null, row.why),
      row.last_failure && h("pre.problem", null, `${plain(row.failed_ago)} ago: ${row.last_failure}`),
      ui.fields(facts),
    ),
    tiles(row),
    (Object.keys(report ?? {}).length > 0 || lists?.flat().some(Boolean)) &&
      ui.card("Report", null, report && ui.fields(report), lists),
  ];
}

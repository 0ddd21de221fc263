// Outboxes, alarms, spaces, containers, stores and nodes.

import { use } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, plain, rate } from "./format.js";
import { actionButtons, list } from "./lists.js";
import { linkTo } from "./state.js";
import { actorLink, badge, card, chart, dot, empty, fields, muted, paging, table, tile } from "./widgets.js";

const PANELS = 4;
const SUMMARIES = 12;
const SIZES = new Set(["bytes", "capacity", "disk", "quota"]);

/** For each kind: its tab, its charts as `[field, label, format]`, and the fields that sum it up. */
export const KINDS = {
  outbox: {
    tab: "Outboxes",
    charts: [["pending", "Backlog", count], ["delivered", "Delivered / s", rate]],
    summary: ["pending", "oldest", "dead"],
  },
  alarms: {
    tab: "Alarms",
    charts: [["pending", "Pending", count], ["done", "Fired / s", rate]],
    summary: ["pending", "done", "dead letters"],
  },
  space: {
    tab: "Spaces",
    charts: [["available", "Available", count], ["leased", "Leased", count]],
    summary: ["available", "leased", "dead"],
  },
  container: {
    tab: "Containers",
    charts: [["completed", "Completed / s", rate], ["busy", "Busy consumers", count]],
    summary: ["consumers", "busy", "failed"],
  },
  store: {
    tab: "Stores",
    charts: [["commits", "Commits / s", rate], ["disk", "On disk", bytes]],
    summary: ["disk", "quota"],
  },
  node: { tab: "Cluster", charts: [], summary: ["node", "state", "partitions"] },
};

function field(name, value) {
  return SIZES.has(name) && typeof value === "number" ? bytes(value) : plain(value);
}

function nodes({ node, nodes }) {
  const orNone = (text) => text || muted("none");
  const columns = [
    ["Node", (row) => [row.name, row.name === node && muted(" (this one)")], "name"],
    ["State", (row) => badge(row.state)],
    ["Partitions", (row) => orNone(row.partitions), "name"],
    ["Singletons", (row) => orNone(row.singletons), "name"],
    ["Services", (row) => orNone(row.services), "name optional"],
    ["URL", (row) => row.url, "name optional"],
  ];
  const rows = Object.values(nodes).sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const head = h("header", null, h("h3", null, "Nodes"));
  return h("div.list", { "data-list": "nodes" }, head, table(columns, rows, (row) => row.name));
}

/** What `actor` offers, from its live report. A stuck one is not asked, as it would not answer. */
export function offers(actor) {
  const { data, error } = ["stuck", "blocking"].includes(actor.trouble) ? {} : use("report", { actor: actor.path });
  // Only an outbox is known to take a missing argument as meaning all.
  const general = data?.actions.filter(({ parameters }) => actor.kind === "outbox" || parameters.length === 0);
  return {
    report: data?.fields,
    buttons: data && actionButtons(actor.path, general, data.fields),
    lists: [error && h("p.problem", null, error), data?.lists.map((one) => list(actor, one, data.actions))],
  };
}

function panel(component) {
  const { path, kind, charts, trouble, why, status } = component;
  const { report = component.fields, buttons, lists } = offers(component);
  const tiles = KINDS[kind].charts.map(([name, label, format]) =>
    tile(label, charts[name]?.at(-1)[1], charts[name], format),
  );
  const apart = ["last error", ...(kind === "node" ? ["nodes"] : [])];
  const rest = Object.fromEntries(Object.entries(report).filter(([name]) => !apart.includes(name)));
  const problem = why ?? report["last error"];
  const body = [
    problem ? h("p.problem", null, problem) : h("span"),
    h("div.figures", null, tiles, fields(rest, field)),
    kind === "node" && nodes(report),
    lists,
  ];
  const word = trouble ?? (report.state === "paused" ? "paused" : status);
  return { ...card([actorLink(path), badge(word)], buttons, body), key: path };
}

export function kindView(kind) {
  const [from, pager] = paging(kind);
  const { data } = use("components", { kind, from, limit: PANELS });
  return data && [data.total ? data.rows.map(panel) : empty("There is none in this system."), pager(data)];
}

/** The overview's column. Stores are left to their tab, as each serves one of the others. */
export function summaries(counts) {
  const kinds = Object.keys(KINDS).filter((kind) => counts[kind] && kind !== "store");
  const limit = Math.ceil(SUMMARIES / kinds.length);
  const summary = ({ path, kind, charts, fields: report, trouble, status }) => {
    const { summary, charts: [[charted] = []] } = KINDS[kind];
    const name = h("div.title", null, dot(trouble ?? status), h("span.path", null, path));
    const shown = fields(Object.fromEntries(summary.map((name) => [name, report[name]])), field);
    return h("a.summary", { key: path, href: linkTo({ view: kind }) }, name, shown, charted && chart(charts[charted]));
  };
  return kinds.map((kind) => {
    const rows = use("components", { kind, limit }).data?.rows ?? [];
    const more = counts[kind] > limit && muted(`${limit} of ${counts[kind]}`);
    return card(KINDS[kind].tab, more, rows.map(summary));
  });
}

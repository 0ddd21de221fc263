// The pieces that every view is made of.

import { h } from "./dom.js";
import { capital, count, isGroup, plain, time } from "./format.js";
import { choice, linkTo } from "./state.js";

/** Any other word is neutral. */
const TONES = new Map(
  Object.entries({
    good: ["running", "active", "ready", "live"],
    warn: ["stalled", "failed", "slow", "degraded", "paused", "held", "retrying", "joining", "leaving"],
    bad: ["restarting", "failing", "stuck", "blocking", "disabled", "out", "not ready", "no connection"],
  }).flatMap(([tone, words]) => words.map((word) => [word, tone])),
);

/** The most fields of one group that are drawn. */
const MOST_FIELDS = 200;

export function badge(word, title) {
  return h("span.badge", { class: TONES.get(word), title }, word);
}

export function dot(word) {
  return h("span.dot", { class: TONES.get(word), title: word });
}

export function actorLink(path, text = path) {
  return h("a.path", { href: linkTo({ actor: path }), title: path }, text);
}

export function muted(text) {
  return h("span.muted", null, text);
}

export function figure(number, format = count) {
  return number ? format(number) : muted("0");
}

export function empty(text) {
  return h("p.empty", null, text);
}

export function card(title, tools, ...body) {
  const head = h("header", null, h("h2", null, title), h("div.tools", null, tools));
  return h("section.card", null, head, body);
}

/** `points` are `[age in seconds, value]`, oldest first. The scale starts at 0. */
export function chart(points = []) {
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  if (points.length < 2) return h("svg.chart", frame);
  const [oldest, newest] = [points[0][0], points.at(-1)[0]];
  const peak = Math.max(...points.map(([, value]) => value)) || 1;
  const place = ([age, value]) =>
    `${(((oldest - age) / (oldest - newest || 1)) * 100).toFixed(2)},${(97 - (value / peak) * 90).toFixed(1)}`;
  const line = `M${points.map(place).join("L")}`;
  return h("svg.chart", frame, h("path.area", { d: `${line}V100H0Z` }), h("path.line", { d: line }));
}

/** A figure over its chart. */
export function tile(name, value, points = [], format = count) {
  const peak = Math.max(...points.map(([, value]) => value));
  const scale = points.length > 1 && `peak ${format(peak)} in ${time(Math.round(points[0][0]))}`;
  const head = h("div.label", null, h("span", null, name), h("span.scale", null, scale));
  return h("div.tile", null, head, h("div.value", null, value == null ? "–" : format(value)), chart(points));
}

/** A column is `[heading, cell(row), classes]`. */
export function table(columns, rows, keyOf) {
  const head = columns.map(([heading, , classes]) => h("th", { class: classes, scope: "col" }, heading));
  const cells = (row) => columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row)));
  const body = rows.map((row) => h("tr", { key: keyOf(row) }, cells(row)));
  return h("div.scroll", null, h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)));
}

/** A report's fields, with its groups after its plain values. */
export function fields(report, format = (_, value) => plain(value)) {
  const all = Object.entries(report);
  const shown = all.slice(0, MOST_FIELDS);
  const one = ([name, value]) => {
    const isLong = typeof value === "string" && value.length > 18;
    return h("div", { class: isLong && "wide" }, h("dt", null, name), h("dd", null, format(name, value)));
  };
  const group = ([name, value]) => h("div.group", null, h("dt", null, name), h("dd", null, fields(value)));
  return h(
    "dl.fields",
    null,
    shown.filter(([, value]) => !isGroup(value)).map(one),
    shown.filter(([, value]) => isGroup(value)).map(group),
    all.length > shown.length && h("div.wide", null, muted(`and ${count(all.length - shown.length)} more`)),
  );
}

export function search(key, placeholder) {
  const [text, set] = choice(key, "");
  const oninput = (event) => set(event.target.value);
  return [text, h("input", { key, type: "search", placeholder, "aria-label": placeholder, value: text, oninput })];
}

export function options(key, names) {
  const [chosen, set] = choice(key, names[0]);
  const option = (name) =>
    h("button", { "aria-pressed": String(name === chosen), onclick: () => set(name) }, capital(name));
  return [chosen, h("div.options", null, names.map(option))];
}

/** Gives where the page starts, and a function that draws the controls under it. */
export function paging(key) {
  const [trail, set] = choice(`page ${key}`, []);
  const controls = ({ next, total }) =>
    (trail.length > 0 || next != null) &&
    h(
      "footer",
      null,
      muted(`Page ${trail.length + 1}${total == null ? "" : ` · ${count(total)} in all`}`),
      h("button", { disabled: !trail.length, onclick: () => set(trail.slice(0, -1)) }, "Previous"),
      h("button", { disabled: next == null, onclick: () => set([...trail, next]) }, "Next"),
    );
  return [trail.at(-1), controls];
}

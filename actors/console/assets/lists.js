// The lists and actions that an actor offers in its report.

import { act, use } from "./api.js";
import { h } from "./dom.js";
import { capital, count, isGroup, plain } from "./format.js";
import { notify } from "./state.js";
import { badge, empty, figure, muted, paging, search, table } from "./widgets.js";

const ROWS = 10;
/** These are easily undone. Any other action is asked about first. */
const HARMLESS = new Set(["pause", "resume", "start"]);

const lane = (row) => (row.lane === "" ? muted("untagged") : text(row.lane));
const orDash = (value) => (value == null ? muted("–") : plain(value));
const text = (value, classes) => h("div.clamp", { class: classes, title: value }, value);

/** Columns for an outbox's lists. Any other list gets one for each of its fields. */
const OUTBOX_COLUMNS = {
  lanes: [
    ["Lane", lane, "name"],
    ["State", (row) => badge(row.state === "active" && row.pending && row["last error"] ? "retrying" : row.state)],
    ["Backlog", (row) => figure(row.pending), "number"],
    ["Oldest", (row) => orDash(row.oldest), "number"],
    ["Next attempt", (row) => (row["in flight"] ? "in flight" : orDash(row["next attempt"])), "number"],
    ["Delivered", (row) => figure(row.delivered), "number optional"],
    ["Dead", (row) => figure(row.dead), "number"],
    ["Last error", (row) => text(row["last error"] ?? row["last failure"]), "prose"],
  ],
  "dead letters": [
    ["Id", (row) => row.id],
    ["Lane", lane, "name"],
    ["Age", (row) => plain(row.age), "number"],
    ["Items", (row) => count(row.count), "number"],
    ["Reason", (row) => [text(row.reason), text(row.response, "muted")], "prose"],
    ["First items", (row) => text(row.items.join("\n"), "code"), "prose"],
  ],
};

function columnsOf(rows) {
  return [...new Set(rows.flatMap(Object.keys))].map((name, place) => {
    // The first says which row it is, so it is never shortened.
    if (place === 0 && rows.every((row) => !isGroup(row[name]))) {
      return [capital(name), (row) => (typeof row[name] === "number" ? row[name] : orDash(row[name])), "name"];
    }
    const isFigure = rows.every((row) => typeof row[name] !== "string" && !isGroup(row[name]));
    return [capital(name), (row) => orDash(row[name]), isFigure ? "number" : "name"];
  });
}

/** Leaves out what would do nothing, where the figures tell. */
function applies(action, figures) {
  const isOff = ["paused", "disabled"].includes(figures.state);
  if (action === "pause") return !isOff;
  if (action === "start") return figures.state !== "running";
  if (action === "resume") return !["running", "active"].includes(figures.state) || (figures.pending > 0 && "last error" in figures);
  if (action === "replay" || action === "purge") return figures.dead !== 0;
  return action !== "purge dead letters" || figures["dead letters"] !== 0;
}

function labelOf(action, figures) {
  if (action === "resume" && ["running", "active"].includes(figures.state)) return "Retry now";
  const meansLetters = ["replay", "purge"].includes(action) && "dead" in figures;
  return capital(action) + (meansLetters ? " dead letters" : "");
}

async function run(path, action, parameters, label) {
  const [subject] = Object.entries(parameters).map(([name, value]) => `${name} ${JSON.stringify(value)}`);
  const isOneReplay = action === "replay" && "id" in parameters;
  const question = `${label}: ${subject ? `${subject} of ` : ""}${path}?`;
  if (!HARMLESS.has(action) && !isOneReplay && !confirm(question)) return;
  const { data, error } = await act(path, action, parameters);
  if (error) notify(error, "bad");
  else notify(`${label}: ${plain(data) || "done"}`, "good");
}

export function actionButtons(path, actions, figures, parameters = {}) {
  const button = ({ name }) => {
    const label = labelOf(name, figures);
    const onclick = () => run(path, name, parameters, label);
    return h("button", { key: name, class: name.startsWith("purge") && "danger", onclick }, label);
  };
  return actions.filter(({ name }) => applies(name, figures)).map(button);
}

/** A row has a button for each action that takes the row's first field as an argument. */
function rowButtons(path, actions, row) {
  const [[name, value] = []] = Object.entries(row);
  const fitting = actions.filter((action) => action.parameters.includes(name));
  return h("div.buttons", null, actionButtons(path, fitting, row, { [name]: value }));
}

export function list({ path, kind }, { name, parameters }, actions) {
  const key = `${path} ${name}`;
  const [find, box] = parameters.includes("find") ? search(key, `Find ${name}`) : [];
  const [from, pager] = paging(`${key} ${find}`);
  const { data, error } = use("list", { actor: path, list: name, find: find || null, from, limit: ROWS });
  const rows = data?.rows ?? [];
  const columns = (kind === "outbox" && OUTBOX_COLUMNS[name]) || columnsOf(rows);
  const buttons = ["", (row) => rowButtons(path, actions, row), "actions"];
  return h(
    "div.list",
    { key, "data-list": name },
    h("header", null, h("h3", null, capital(name)), h("div.tools", null, box)),
    error && h("p.problem", null, error),
    rows.length > 0 && table([...columns, buttons], rows, (row) => JSON.stringify(Object.values(row)[0])),
    data && rows.length === 0 && empty("None."),
    data && pager(data),
  );
}

// The frame of the page, and the loop that keeps it live.

import { actor, actors, overview } from "./actors.js";
import { onChange, reload, signIn, tracking, use } from "./api.js";
import { KINDS, kindView } from "./components.js";
import { h, patch } from "./dom.js";
import { plain } from "./format.js";
import { linkTo, redraw, route, state } from "./state.js";
import { badge, card, empty, muted } from "./widgets.js";

const PERIOD_MS = 1000;
/** Answers that arrive this close together are drawn together. */
const GATHER_MS = 30;
/** A large tree is surveyed less often, and the page says so past this age. */
const FRESH_SECONDS = 3;

function tabs(data) {
  const { view, actor } = route();
  const kinds = Object.entries(KINDS).filter(([kind]) => data.components[kind]);
  const all = [["overview", "Overview"], ["actors", "Actors"], ...kinds.map(([kind, { tab }]) => [kind, tab])];
  const tab = ([name, label]) =>
    h("a", { key: name, href: linkTo({ view: name }), "aria-current": !actor && name === view && "page" }, label);
  return h("nav", null, all.map(tab));
}

function top({ data, error, status }) {
  const onclick = () => {
    state.paused = !state.paused;
    redraw();
  };
  const verdict = error && status !== 401 ? badge("no connection", error) : data && badge(data.ready ? "ready" : "not ready");
  return h(
    "header.top",
    null,
    h("h1", null, h("img", { src: "assets/icon.svg", alt: "" }), data?.system.path ?? "Callboard"),
    verdict,
    data && tabs(data),
    data?.age.seconds > FRESH_SECONDS && muted(`tree as of ${plain(data.age)} ago`),
    data && h("button.freeze", { "aria-pressed": String(state.paused), onclick }, state.paused ? "Frozen" : "Freeze"),
  );
}

function tokenForm(error) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim());
  };
  const input = h("input", { name: "token", type: "password", placeholder: "Bearer token", "aria-label": "Bearer token", pattern: "\\s*[!-~]+\\s*", required: true });
  return card("Sign in", null, h("form", { onsubmit }, input, h("button", null, "Open")), empty(error));
}

function content({ data, error, status }) {
  if (status === 401) return tokenForm(error);
  if (!data) return error && empty(error);
  const { view, actor: path } = route();
  if (path) return actor(path);
  if (Object.hasOwn(KINDS, view)) return kindView(view);
  return view === "actors" ? actors() : overview(data);
}

function draw() {
  const system = use("overview");
  const { notice } = state;
  const page = h(
    "div",
    null,
    top(system),
    h("main", { key: location.hash, class: system.error && system.status !== 401 && "stale" }, content(system)),
    h("div.notice", { role: "status", class: notice?.tone }, notice?.text),
  );
  patch(document.getElementById("page"), page.children);
  document.title = system.data ? `${system.data.system.path} · Callboard` : "Callboard";
}

let [isDue, isPressed] = [false, false];

function schedule() {
  if (isDue) return;
  isDue = true;
  setTimeout(() => {
    isDue = false;
    // A row must not move from under a button between its press and its release.
    if (!isPressed) tracking(draw);
  }, GATHER_MS);
}

addEventListener("pointerdown", (event) => (isPressed = event.button === 0));
for (const event of ["pointerup", "pointercancel", "blur"]) {
  addEventListener(event, () => {
    isPressed = false;
    schedule();
  });
}
addEventListener("hashchange", schedule);
addEventListener("redraw", schedule);
onChange(schedule);
setInterval(() => state.paused || document.hidden || reload(), PERIOD_MS);
schedule();

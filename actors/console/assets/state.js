// What the reader has chosen. The view is in the address, so that it can be linked to.

const NOTICE_MS = 6000;

export const state = { paused: false, notice: null, choices: new Map() };

export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/** A choice that lasts while the page is open, such as a filter: its value, and a way to set it. */
export function choice(key, usual) {
  const set = (value) => {
    state.choices.set(key, value);
    redraw();
  };
  return [state.choices.get(key) ?? usual, set];
}

export function notify(text, tone) {
  const notice = (state.notice = { text, tone });
  redraw();
  setTimeout(() => {
    if (state.notice === notice) state.notice = null;
    redraw();
  }, NOTICE_MS);
}

export function route() {
  const query = new URLSearchParams(location.hash.slice(1));
  return { actor: query.get("actor"), view: query.get("view") ?? "overview" };
}

export function linkTo(parameters) {
  return `#${new URLSearchParams(parameters)}`;
}

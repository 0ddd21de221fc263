// The console's JSON. A view reads what it needs with `use`, which never waits, so one stuck actor
// cannot freeze the page. Whatever the last drawing used is fetched again each second.

const GIVE_UP_MS = 15_000;
const resources = new Map();
let changed = () => {};

async function request(url, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { authorization: `Bearer ${token}` }) };
  try {
    const response = await fetch(url, { ...options, headers });
    const body = await response.json().catch(() => null);
    if (response.ok && body) return { data: body };
    return { error: body?.error?.message ?? `it answered ${response.status}`, status: response.status };
  } catch {
    return { error: "the process does not answer" };
  }
}

async function load(url, resource) {
  if (resource.isLoading) return;
  resource.isLoading = true;
  const { data, error, status } = await request(url, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  // The last figures are kept through an outage, since they may say what caused it.
  const kept = status === 404 ? undefined : resource.data;
  Object.assign(resource, { data: data ?? kept, error, status, isLoading: false });
  changed();
}

/** The latest `{ data, error, status }` of a route, which are all missing at first. */
export function use(route, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  const url = query.size ? `api/${route}?${query}` : `api/${route}`;
  if (!resources.has(url)) {
    resources.set(url, {});
    load(url, resources.get(url));
  }
  return Object.assign(resources.get(url), { isUsed: true });
}

/** Runs `draw`, and forgets the routes that it did not use. */
export function tracking(draw) {
  resources.forEach((resource) => (resource.isUsed = false));
  draw();
  resources.forEach((resource, url) => resource.isUsed || resources.delete(url));
}

export function reload() {
  resources.forEach((resource, url) => load(url, resource));
}

export function onChange(listener) {
  changed = listener;
}

export function signIn(token) {
  sessionStorage.setItem("token", token);
  reload();
}

export async function act(actor, action, parameters) {
  const body = JSON.stringify({ actor, action, arguments: parameters });
  const headers = { "content-type": "application/json" };
  const outcome = await request("api/act", { method: "POST", headers, body });
  reload();
  return outcome;
}

// Describing the page, and changing only what differs, so that focus, selection and scrolling
// survive an update. A string always becomes a text node: nothing here parses markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** `spec` is a tag with any classes, such as "td.number". Children that are null or false are left out. */
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const { key, ...rest } = attributes ?? {};
  const names = [...classes, rest.class].filter(Boolean).join(" ");
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false);
  return {
    tag,
    key,
    attributes: { ...rest, class: names || null },
    children: kept.map((child) => (typeof child === "object" ? child : String(child))),
  };
}

export function patch(parent, children) {
  children.forEach((child, place) => {
    let node = parent.childNodes[place];
    if (!node || !fits(node, child)) {
      const made = create(child);
      if (node) node.replaceWith(made);
      else parent.append(made);
      node = made;
    }
    update(node, child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function fits(node, child) {
  if (typeof child === "string") return node.nodeType === Node.TEXT_NODE;
  return node.described?.tag === child.tag && node.described.key === child.key;
}

function create(child) {
  if (typeof child === "string") return document.createTextNode("");
  if (SVG_TAGS.has(child.tag)) return document.createElementNS("http://www.w3.org/2000/svg", child.tag);
  return document.createElement(child.tag);
}

function update(node, child) {
  if (typeof child === "string") {
    if (node.data !== child) node.data = child;
    return;
  }
  const before = node.described?.attributes ?? {};
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    const value = child.attributes[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.described = child;
  patch(node, child.children);
}

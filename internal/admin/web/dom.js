// Building the page. Strings only ever become text nodes, so a table's or a
// client's name cannot become markup; the content security policy enforces it.

export const byId = (id) => document.getElementById(id);

/** Makes an element. Attributes whose name starts with "on" are listeners. */
export function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** Sets the text of elements by id, leaving alone text that someone may have selected. */
export function setTexts(texts) {
  for (const [id, text] of Object.entries(texts)) {
    if (byId(id).textContent !== text) byId(id).textContent = text;
  }
}

/**
 * Makes parent's children look like rows, and keeps the nodes that already do.
 * A button thus keeps its focus, and a click in progress, while its row ticks.
 * Rows with listeners need a data-key that tells what the listeners act on.
 *
 * If the focused row goes, its list takes the focus. The next row does not, or a
 * key that was meant for one client would fall on another.
 */
export function setRows(parent, rows) {
  const focusedRow = [...parent.children].find((row) => row.contains(document.activeElement));
  mergeRows(parent, rows);
  if (!focusedRow || parent.contains(document.activeElement)) return;
  const same = [...parent.children].find((row) => row.dataset.key === focusedRow.dataset.key);
  (same?.querySelector("a, button") ?? parent.closest(".list"))?.focus({ preventScroll: true });
}

function mergeRows(parent, rows) {
  const keys = new Set(rows.map((row) => row.dataset.key));
  for (const old of [...parent.children]) {
    if (!keys.has(old.dataset.key)) old.remove();
  }
  rows.forEach((row, i) => {
    const old = parent.children[i];
    if (!old || old.dataset.key !== row.dataset.key) parent.insertBefore(row, old ?? null);
    else if (row.dataset.key === undefined) replaceIfChanged(old, row);
    else [...row.children].forEach((cell, j) => replaceIfChanged(old.children[j], cell));
  });
  while (parent.children.length > rows.length) parent.lastChild.remove();
}

function replaceIfChanged(old, fresh) {
  if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
}

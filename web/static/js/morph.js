// Brings a part of the page up to date in place, so that focus, selection and scrolling stay as they are.

/** Attributes that are the reader's doing, and not the server's. */
const local = new Set(["open", "aria-busy", "aria-invalid", "aria-errormessage"]);

/**
 * Makes a node like a fresh one of the same kind, which may lose its children.
 * @param {Node} node
 * @param {Node} fresh
 */
export function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element)) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (local.has(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  morphChildren(node, fresh);
}

/**
 * Pairs children by id, and those without one by kind and order.
 * @param {Element} parent
 * @param {Element} fresh
 */
function morphChildren(parent, fresh) {
  const key = (/** @type {Node} */ node) => node.nodeName + (node instanceof Element ? `#${node.getAttribute("id")}` : "");
  const spare = Map.groupBy(parent.childNodes, key);
  const wanted = [...fresh.childNodes].map((child) => {
    const old = spare.get(key(child))?.shift();
    if (old) morph(old, child);
    return old ?? child;
  });
  for (const unused of [...spare.values()].flat()) parent.removeChild(unused);

  // An element that is moved loses the focus, so what stands in its way is taken out instead.
  let next = parent.firstChild;
  for (const child of wanted) {
    while (next !== child && child.contains(document.activeElement)) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (next === child) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Updates a list from its fresh end, and keeps the items before that.
 * @param {HTMLElement} list
 * @param {HTMLElement} end
 */
export function extend(list, end) {
  for (const item of [...end.children]) {
    const old = document.getElementById(item.id);
    if (old) morph(old, item);
    else list.append(item);
  }
  list.dataset.since = end.dataset.since;
}

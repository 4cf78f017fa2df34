// Making elements. Text is only ever set as text, so that a name or a comment cannot become markup.

export const byId = (id) => document.getElementById(id);

/** Each part is a child, a list of children, or an object of properties. Empty parts are left out. */
function element(tag, ...parts) {
  const made = document.createElement(tag);
  for (const part of parts.flat().filter(Boolean)) {
    if (typeof part === "string" || part instanceof Node) made.append(part);
    else Object.assign(made, part);
  }
  return made;
}

/** Has a function for each tag, as in `html.li(html.button({ onclick }, "Text"))`. */
export const html = new Proxy({}, { get: (_, tag) => element.bind(null, tag) });

export const swatch = (colour) => html.span({ className: "swatch", style: `background: ${colour}` });

/** Shows which button of a group is chosen. */
export function press(group, value) {
  for (const button of group.querySelectorAll("button")) button.ariaPressed = button.value === String(value);
}

/** Fills a section, and hides it with its heading while it is empty. */
export function fill(id, children) {
  byId(id).replaceChildren(...children);
  byId(id).closest("section").hidden = !children.length;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

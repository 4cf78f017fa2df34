const cohort = document.getElementById("cohort");
const headings = [...cohort.tHead.rows[0].cells];
const collator = new Intl.Collator(undefined, { numeric: true });

function compare(a, b) {
  return "value" in a.dataset ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent);
}

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = cohort.tBodies[0];
  body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
}));

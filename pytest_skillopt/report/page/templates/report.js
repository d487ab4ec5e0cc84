// Filters and paging for the answers, and links that Back undoes. Without scripts the page shows every answer.
const PAGE = 50;
const items = [...document.querySelectorAll(".item")];
const folds = [...document.querySelectorAll("details")];
const [filters, search, change, split, shown, more] = ["filters", "search", "change", "split", "shown", "more"].map(
  (id) => document.getElementById(id),
);
const fields = items.length ? [search, change, split] : [];
const texts = new Map();
let limit = PAGE;

function matches(item, terms) {
  const hasResult = change.value === "still failing" ? "fails" in item.dataset : item.dataset.change === change.value;
  if (change.value && !hasResult) return false;
  if (split.value && item.dataset.split !== split.value) return false;
  if (terms.length && !texts.has(item)) texts.set(item, item.textContent.toLowerCase().replace(/\s+/g, " "));
  return terms.every((term) => texts.get(item).includes(term));
}

function show() {
  if (!items.length) return [];
  // Each word, in any order. Quotes hold a phrase together.
  const terms = [...search.value.toLowerCase().matchAll(/"([^"]+)"|[^\s"]+/g)].map((term) => term[1] ?? term[0]);
  const found = items.filter((item) => matches(item, terms));
  const visible = new Set(found.slice(0, limit));
  for (const item of items) item.hidden = !visible.has(item);
  shown.textContent = `${found.length.toLocaleString("en")} of ${items.length.toLocaleString("en")} items`;
  more.hidden = found.length <= limit;
  return found;
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  target.hidden = false;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.scrollIntoView();
  const landing = target.matches("details") ? target.querySelector("summary") : target;
  if (landing === target) target.tabIndex = -1;
  landing.focus({ preventScroll: true });
}

// The browser keeps the scroll position, which is right only if the same rows are shown and open.
function remember(link) {
  const indexes = (list, test) => list.flatMap((one, index) => (test(one) ? [index] : []));
  const state = {
    values: fields.map((field) => field.value),
    limit,
    open: indexes(folds, (fold) => fold.open),
    visible: indexes(items, (item) => !item.hidden),
    link: [...document.links].indexOf(link),
  };
  history.replaceState(state, "");
}

function restore() {
  const state = history.state;
  if (!state) {
    show();
    return reveal();
  }
  fields.forEach((field, index) => (field.value = state.values[index]));
  limit = state.limit;
  show();
  const [open, visible] = [new Set(state.open), new Set(state.visible)];
  folds.forEach((fold, index) => (fold.open = open.has(index)));
  items.forEach((item, index) => (item.hidden = !visible.has(index)));
  document.links[state.link]?.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  remember(link);
  if (!link.getAttribute("href").startsWith("#")) return;
  event.preventDefault();
  history.pushState(null, "", link.hash);
  if (link.dataset.result) {
    [search.value, split.value, change.value, limit] = ["", "", link.dataset.result, PAGE];
    show();
  }
  reveal();
  remember();
});
addEventListener("popstate", restore);

if (items.length) {
  filters.hidden = false;
  filters.addEventListener("input", () => {
    limit = PAGE;
    show();
  });
  filters.addEventListener("change", () => remember());
  more.addEventListener("click", () => {
    const next = limit;
    limit += 4 * PAGE;
    show()[next].querySelector("summary").focus();
  });
}
restore();

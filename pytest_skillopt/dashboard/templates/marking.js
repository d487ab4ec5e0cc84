const suite = new URLSearchParams(location.search).get("suite") ?? "";
const KEYS = { p: "pass", f: "fail", s: "skip", u: "undo" };
// Nobody reads an answer this fast, so a second press so soon was meant for the one before.
const SETTLE_MS = 300;
const skipped = new Set(recall(`skipped ${suite}`, []));
// Each answer that was marked or skipped on this page, the latest last.
const decided = [];
// The answers still to come in this batch, the shown one first.
let cases = [];
let batchSize = 0;
let standing = null;
let busy = true;

function complain(error) {
  $("problem").hidden = !error;
  $("problem").textContent = error instanceof TypeError ? "The dashboard does not answer. Start it again." : error?.message;
}

const part = (title, text) => [element("h3", {}, title), element("pre", { dir: "auto" }, text ?? "")];

function drawCase(shown) {
  const steps = shown.steps ? part("Steps", shown.steps.map((step) => JSON.stringify(step)).join("\n")) : [];
  const files = Object.entries(shown.files_written ?? {}).flatMap(([name, text]) => part(`File ${name}`, text));
  $("parts").replaceChildren(...part("Prompt", shown.prompt), ...steps, ...files, ...part("Answer", shown.answer));
  $("rubric").textContent = shown.rubric;
  scrollTo(0, 0);
}

function drawEnd() {
  const empty = "There is nothing to mark. Evaluate a suite that has grader checks on the dashboard, and its answers will be here.";
  const store = "To store the grader's agreement, so that reports quote it, run this where you started the dashboard:";
  $("summary").textContent = standing.labels ? store : standing.unmarked ? "Nothing is marked yet." : empty;
  $("command").textContent = standing.next;
  $("command").hidden = !standing.labels;
  $("more").hidden = standing.unmarked <= skipped.size;
  $("again").hidden = !(skipped.size && standing.unmarked);
}

function draw() {
  const place = cases.length ? `answer ${batchSize - cases.length + 1} of ${batchSize}, ` : "";
  $("progress").textContent = `${suite}: ${place}${standing.labels} marked in all`;
  $("agreement").textContent = standing.agreement || "The grader's agreement with you shows here as you mark its answers.";
  $("case").hidden = !cases.length;
  $("done").hidden = cases.length > 0;
  if (cases.length) drawCase(cases[0]);
  else drawEnd();
}

function setBusy(value) {
  busy = value;
  // Not `disabled`, which would take the focus away.
  for (const button of document.querySelectorAll("button")) button.ariaDisabled = String(busy);
  if (!decided.length) $("undo").ariaDisabled = "true";
}

async function load() {
  const query = new URLSearchParams([["suite", suite], ...[...skipped].map((key) => ["skipped", key])]);
  ({ cases, ...standing } = await api(`marks?${query}`));
  batchSize = cases.length;
}

async function decide(choice) {
  const [shown] = cases;
  if (!shown) return;
  if (choice === "skip") skipped.add(shown.key);
  else standing = await api("marks", { suite, key: shown.key, passed: choice === "pass" });
  decided.push(cases.shift());
}

async function undo() {
  const last = decided.pop();
  if (!last) return;
  if (!skipped.delete(last.key)) standing = await api("undo", { suite, key: last.key });
  cases.unshift(last);
  batchSize = Math.max(batchSize, cases.length);
}

function showSkipped() {
  decided.splice(0, decided.length, ...decided.filter((one) => !skipped.has(one.key)));
  skipped.clear();
  return load();
}

async function act(work) {
  setBusy(true);
  try {
    await work();
    remember(`skipped ${suite}`, [...skipped]);
    complain(null);
    draw();
  } catch (error) {
    complain(error);
  }
  setTimeout(setBusy, SETTLE_MS, false);
}

const press = (id) => busy || act({ undo, more: load, again: showSkipped }[id] ?? (() => decide(id)));

for (const button of document.querySelectorAll("button")) {
  // The second click of a double-click may come later than the pause lasts.
  button.addEventListener("click", (event) => event.detail > 1 || press(button.id));
}
addEventListener("keydown", (event) => {
  const id = KEYS[event.key.toLowerCase()];
  if (id && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) press(id);
});
$("back").href = `/?${new URLSearchParams({ token })}`;
act(load);

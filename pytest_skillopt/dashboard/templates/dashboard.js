const POLL_MS = 700;
const MARKS = { passed: "✓", failed: "✗", running: "▶", queued: "·", skipped: "–" };
const form = $("start");
const drawn = new Map();
let suites = [];
let runs = [];
let job = null;
let stopping = null;
let launching = false;
// The form's choices, while their estimate is being made or shown.
let estimated = null;
// The state of the run whose next steps are shown.
let stepsOf = null;

const escaped = (id) => id.split("/").map(encodeURIComponent).join("/");
const chosenRun = () => location.hash.slice(1) || (runs.length ? escaped(runs[0].id) : "");
const choices = () => Object.fromEntries([...form.elements].filter((one) => one.labels?.length).map((one) => [one.name, one.value]));
const markingPage = (suite) => `/mark?${new URLSearchParams({ token, suite })}`;
const when = (run) => (run.started ? new Date(run.started).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }) : "");
const runName = (run) => run.id.split("/").pop();
// Two suites may share a name, but never a path.
const title = (run) => `${run.suite_id && run.suite_id !== "." ? run.suite_id : run.suite} · ${run.mode ?? "run"}`;

function facts(run, roles) {
  const models = Object.entries(run.models ?? {}).filter(([role]) => !roles || roles.includes(role));
  const skill = run.skill && `${run.mode === "train" ? "from " : ""}${run.skill} ${run.skill_version}`;
  return [when(run), `run ${runName(run)}`, skill, ...models.map((pair) => pair.join(" "))].filter(Boolean).join(" · ");
}

const badge = (state, text = state) => element("span", { className: `badge ${state}`, title: state }, text);

// Redrawing only what has changed keeps the focus, the selection and the scroll position.
function draw(target, data, children = () => [data]) {
  const key = JSON.stringify(data);
  if (drawn.get(target) === key) return false;
  drawn.set(target, key);
  target.replaceChildren(...children());
  return true;
}

function say(id, text) {
  $(id).hidden = !text;
  return draw($(id), text ?? "");
}

function drawForm() {
  const suite = suites.find((one) => one.id === form.suite.value);
  say("about", suite?.about ?? "No suite here yet. Make one with pytest-skillopt init.");
  $("marking").hidden = !suite?.graded;
  $("marking").href = markingPage(form.suite.value);
  for (const label of form.querySelectorAll("[data-mode]")) {
    label.hidden = label.control.disabled = !label.dataset.mode.split(" ").includes(form.mode.value);
  }
  // Only the paper's loop has a budget of edits.
  if ((form.search.value || suite?.search) !== "skillopt") form.edit_budget.disabled = form.edit_budget.labels[0].hidden = true;
  const trained = runs.filter((run) => run.has_best && run.suite_id === suite?.id);
  const chosen = form.skill.value;
  draw(form.skill, trained.map((run) => [run.id, run.status]), () => [
    new Option("The suite's own", ""),
    ...trained.map((run) => new Option(`Best of ${when(run)} (${run.verdict || run.status})`, run.id, false, run.id === chosen)),
  ]);
  // A trained skill is scored on its run's models, and a role with no model takes the one before it.
  const brought = !form.skill.disabled && trained.find((run) => run.id === form.skill.value)?.models;
  let before = "";
  for (const role of ["target", "optimizer", "grader"]) {
    const own = brought?.[role] || suite?.models[role];
    form[role].placeholder = own || (before ? `${before}, as above` : role === "target" ? "provider:model" : "as above");
    before = form[role].value.trim() || own || before;
  }
}

function formChanged() {
  drawForm();
  remember("form", choices());
  if (!estimated || estimated === JSON.stringify(choices())) return;
  estimated = null;
  tell("");
}

function fillForm(values) {
  form.reset();
  // The skills on offer depend on the suite, which comes first.
  for (const field of form.querySelectorAll("input, select")) {
    const value = values[field.name] ?? "";
    if (!field.options || [...field.options].some((option) => option.value === value)) field.value = value;
    drawForm();
  }
  formChanged();
}

function runLink(run, current) {
  const marks = [run.status !== "completed" || !run.verdict ? run.status : "", run.verdict];
  const bar = element("div", { className: "bar" }, element("strong", {}, title(run)));
  bar.append(...marks.filter(Boolean).map((mark) => badge(mark)));
  if (run.label) bar.append(badge("scripted", run.label));
  const lines = [element("div", {}, run.headline), element("div", { className: "quiet" }, facts(run, ["target"]))];
  return element("a", { href: `#${escaped(run.id)}`, ariaCurrent: escaped(run.id) === current ? "true" : null }, bar, ...lines);
}

function drawRuns() {
  const current = chosenRun();
  const focused = $("runs").contains(document.activeElement) && document.activeElement.hash;
  draw($("runs"), [runs, current], () => (runs.length ? runs.map((run) => runLink(run, current)) : ["None yet."]));
  [...$("runs").children].find((link) => link.hash === focused)?.focus({ preventScroll: true });
}

function drawRun(run) {
  if (run.status !== "running" && stopping === run.id) stopping = null;
  const status = stopping === run.id ? "stopping" : run.status;
  say("title", title(run));
  say("label", run.label);
  draw($("status"), status, () => [badge(status)]);
  say("used", facts(run));
  say("message", status === "killed" ? "Its process ended without a result. Nothing that it paid for is lost." : run.message);
  say("headline", [run.mode === "train" && run.verdict, run.headline].filter(Boolean).join(": "));
  say("coverage", run.coverage);
  say("unanswered", run.unanswered);
  const decision = run.decision ?? null;
  $("decision").hidden = !decision;
  if (decision) {
    const answer = element("strong", { className: decision.ship }, `${decision.answer}.`);
    draw($("decision"), decision, () => ["Ship it? ", answer, ` ${decision.reasons.join(" ")}`]);
  }
  for (const id of ["phase", "best", "spent"]) say(id, run[id] || "–");
  $("best").parentElement.hidden = run.mode !== "train";
  $("stop").hidden = run.status !== "running";
  $("stop").disabled = status === "stopping";
  $("report").hidden = !run.has_report;
  $("report").href = `/report/${escaped(run.id)}?token=${encodeURIComponent(token)}`;
  const [counts, items] = [Object.entries(run.counts ?? {}), run.items ?? []];
  say("items-of", items.length ? `${run.status === "running" ? "Scoring" : "Last scored"}: ${run.items_of || "the items of one phase"}` : "");
  draw($("counts"), counts, () => counts.map(([state, number]) => badge(state, `${number} ${state}`)));
  draw($("items"), items, () => items.map(([id, state]) => badge(state, `${MARKS[state] ?? "!"} ${id}`)));
  const total = counts.reduce((sum, [, number]) => sum + number, 0);
  say("left-out", total > items.length ? `Showing ${items.length} of ${total} items, failures first.` : "");
  const log = $("log");
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
  if (say("log", run.log) && following) log.scrollTop = log.scrollHeight;
}

function stepButton({ action, given }) {
  if (action === "mark") return element("a", { href: markingPage(given.suite) }, "Mark its answers");
  if (action === "promote") return element("button", { className: "primary", onclick: () => promote(given.run) }, "Promote…");
  const onclick = () => {
    const { max_calls, max_cost, max_time } = choices();
    fillForm({ max_calls, max_cost, max_time, ...given });
    form.requestSubmit(form.dry_run);
  };
  return action === "coverage" ? element("button", { onclick }, "Coverage…") : "";
}

// They take a reading of the suite, so they are asked for only when the run or the user's files may have changed.
async function drawSteps(run) {
  const state = JSON.stringify([run.id, run.status, run.spent, run.promotions]);
  if (state === stepsOf) return;
  stepsOf = state;
  // Another run's buttons must not stay under this one's name.
  if ($("next").dataset.run !== run.id) showSteps(run, []);
  let steps = [];
  if (run.status === "damaged") steps = [{ text: "Upgrade pytest-skillopt, or start a new job." }];
  else if (run.status !== "running") steps = await api(`next/${escaped(run.id)}`).catch((error) => [{ text: error.message }]);
  if (state === stepsOf) showSteps(run, steps);
}

function showSteps(run, steps) {
  $("next").dataset.run = run.id;
  const row = (step) => element("div", {}, element("p", {}, step.text), stepButton(step), step.command ? element("pre", {}, step.command) : "");
  draw($("next"), steps, () => steps.map(row));
  $("promoted").hidden = !steps.some((step) => step.promoted);
  const budget = steps.find((step) => step.action === "resume")?.given;
  $("resume").hidden = !budget;
  if (budget && $("resume").dataset.run !== run.id) {
    for (const [name, value] of Object.entries(budget)) $("resume")[name].value = value ?? "";
  }
  $("resume").dataset.run = budget ? run.id : "";
}

function drawPromotion(shown) {
  const refused = shown.objections.length > 0;
  say("scripts", shown.scripts.length ? `This ships model-written code, which agents will run. Read it first: ${shown.scripts.join(", ")}` : "");
  say("files", `It changes ${shown.files.join(", ")}. The earlier files are kept in the run's folder.`);
  const line = (text) => element("span", { className: { "+": "fixed", "-": "broke" }[text[0]] ?? "" }, text || " ");
  draw($("diff"), shown.diff, () => shown.diff.trimEnd().split("\n").map(line));
  draw($("evidence"), shown.evidence, () => shown.evidence.map((text) => element("li", {}, text)));
  say("objections", refused ? `It is not promoted from here: ${shown.objections.join("; ")}. Train again, or run:` : "");
  say("forced", refused ? shown.forced : "");
  $("replace").hidden = refused;
}

async function promote(id) {
  try {
    const shown = await api(`promote/${escaped(id)}`);
    if ($("promotion").open) return;
    drawPromotion(shown);
    if (!(await agrees($("promotion")))) return;
    await api(`promote/${escaped(id)}`, { shown: shown.shown });
    tell("");
  } catch (error) {
    tell("The skill was not promoted", error.message);
    $("job").scrollIntoView({ block: "nearest" });
  }
  stepsOf = null;
}

function tell(title, text, next) {
  say("job-next", next);
  $("job").hidden = !title;
  say("job-title", title);
  say("printed", text);
}

// From a click until its job has a run or has ended, no other job can be started.
function setLaunching(value) {
  launching = value;
  for (const button of document.querySelectorAll("#start button, #resume button")) button.disabled = value;
}

async function followJob() {
  const number = job;
  const state = await api(`jobs/${number}`);
  if (number !== job || (!state.run && state.exit === null)) return;
  job = null;
  setLaunching(false);
  if (state.run) {
    location.hash = escaped(state.run);
    tell("");
  } else if (state.exit) {
    estimated = null;
    tell("The job did not start", state.printed);
  } else if (estimated) {
    tell(`Estimate, at ${new Date().toLocaleTimeString([], { timeStyle: "short" })}`, state.printed, "To run it, press Start.");
  }
}

async function refresh() {
  try {
    if (job) await followJob();
    runs = await api("runs");
    drawRuns();
    drawForm();
    const chosen = chosenRun();
    const run = chosen && (await api(`runs/${chosen}`).catch((error) => (error.status === 404 ? null : Promise.reject(error))));
    if (chosen !== chosenRun()) return;
    $("run").hidden = !run;
    $("gone").hidden = run !== null;
    say("gone-why", `The output folder has no ${chosen}. It may have been deleted. Choose a run below, or start a new job.`);
    if (run) {
      drawRun(run);
      $("stop").dataset.run = run.id;
      await drawSteps(run);
    }
    say("offline", "");
  } catch (error) {
    say("offline", error instanceof TypeError ? "The dashboard does not answer. Jobs go on without it." : error.message);
  }
}

function agrees(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

async function launch(path, asked) {
  setLaunching(true);
  estimated = asked.dry_run ? JSON.stringify(choices()) : null;
  tell(estimated ? "Estimating…" : "Starting…");
  try {
    job = (await api(path, asked)).job;
  } catch (error) {
    setLaunching(false);
    if (error.status === 409) {
      tell("");
      say("anew-title", path === "jobs" ? "Start a second run?" : "This run cannot be resumed");
      say("anew-cause", error.message);
      if (await agrees($("anew"))) await launch(path, { ...asked, new_run: true });
      return;
    }
    estimated = null;
    tell("The job did not start", error.message);
  }
  $("job").scrollIntoView({ block: "nearest" });
}

function submit(event, path) {
  event.preventDefault();
  if (!launching) launch(path, Object.fromEntries(new FormData(event.target, event.submitter)));
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

form.addEventListener("input", formChanged);
// A dialog may open under the pointer, between the two clicks of a double-click.
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
}
addEventListener("focus", () => (stepsOf = null));
form.addEventListener("submit", (event) => submit(event, "jobs"));
$("resume").addEventListener("submit", (event) => submit(event, `resume/${escaped(event.target.dataset.run)}`));
$("stop").addEventListener("click", () => {
  stopping = $("stop").dataset.run;
  $("stop").disabled = true;
  api(`stop/${escaped(stopping)}`, {}).catch((error) => {
    stopping = null;
    tell("The run was not stopped", error.message);
  });
});
addEventListener("hashchange", () => refresh().then(() => $("run").scrollIntoView({ block: "nearest" })));
Promise.all([api("suites"), api("runs")])
  .then((found) => {
    [suites, runs] = found;
    form.suite.append(...suites.map((suite) => new Option(suite.id, suite.id)));
    fillForm({ ...choices(), ...recall("form", {}) });
  })
  .catch((error) => tell("The suites cannot be listed", error.message))
  .finally(poll);

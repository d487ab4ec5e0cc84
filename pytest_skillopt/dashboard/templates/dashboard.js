const POLL_MS = 700;
const MARKS = { passed: "✓", failed: "✗", running: "▶", queued: "·", skipped: "–" };
const form = $("start");
const drawn = new Map();
let suites = [];
let runs = [];
let job = null;
let stopping = null;
let launching = false;

const escaped = (id) => id.split("/").map(encodeURIComponent).join("/");
const chosenRun = () => runs.find((run) => `#${escaped(run.id)}` === location.hash) ?? runs[0];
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
  $("marking").href = `/mark?${new URLSearchParams({ token, suite: form.suite.value })}`;
  const fallbacks = { target: "provider:model", optimizer: "the target", grader: "the optimizer" };
  for (const [role, fallback] of Object.entries(fallbacks)) form[role].placeholder = suite?.models[role] || fallback;
  for (const label of form.querySelectorAll("[data-mode]")) {
    label.hidden = label.control.disabled = label.dataset.mode !== form.mode.value;
  }
  // Only the paper's loop has a budget of edits.
  if ((form.search.value || suite?.search) !== "skillopt") form.edit_budget.disabled = form.edit_budget.labels[0].hidden = true;
  const trained = runs.filter((run) => run.has_best && run.suite_id === suite?.id);
  const chosen = form.skill.value;
  draw(form.skill, trained.map((run) => [run.id, run.status]), () => [
    new Option("The suite's own", ""),
    ...trained.map((run) => new Option(`Best of ${when(run)} (${run.verdict || run.status})`, run.id, false, run.id === chosen)),
  ]);
}

function runLink(run, current) {
  const marks = [run.status !== "completed" || !run.verdict ? run.status : "", run.verdict];
  const bar = element("div", { className: "bar" }, element("strong", {}, title(run)));
  bar.append(...marks.filter(Boolean).map((mark) => badge(mark)));
  if (run.label) bar.append(badge("scripted", run.label));
  const lines = [element("div", {}, run.headline), element("div", { className: "quiet" }, facts(run, ["target"]))];
  return element("a", { href: `#${escaped(run.id)}`, ariaCurrent: run.id === current ? "true" : null }, bar, ...lines);
}

function drawRuns() {
  const current = chosenRun()?.id;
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
  say("next", run.next);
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
  $("resume").hidden = !run.budget;
  if (run.budget && $("resume").dataset.run !== run.id) {
    for (const [name, value] of Object.entries(run.budget)) $("resume")[name].value = value ?? "";
  }
  $("resume").dataset.run = run.budget ? run.id : "";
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

function tell(title, text) {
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
  } else {
    tell(state.exit ? "The job did not start" : "Estimate", state.printed);
  }
}

async function refresh() {
  try {
    if (job) await followJob();
    runs = await api("runs");
    drawRuns();
    drawForm();
    const chosen = chosenRun();
    const run = chosen && (await api(`runs/${escaped(chosen.id)}`));
    if (run && run.id === chosenRun()?.id) drawRun(run);
    $("run").hidden = !run;
    say("offline", "");
  } catch (error) {
    say("offline", error instanceof TypeError ? "The dashboard does not answer. Jobs go on without it." : error.message);
  }
}

function agreesToANewRun(cause) {
  const dialog = $("anew");
  say("anew-cause", cause);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

async function launch(path, choices) {
  setLaunching(true);
  tell("Starting…");
  try {
    job = (await api(path, choices)).job;
  } catch (error) {
    setLaunching(false);
    if (error.status === 409) {
      tell("");
      if (await agreesToANewRun(error.message)) await launch(path, { ...choices, new_run: true });
      return;
    }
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

form.addEventListener("change", drawForm);
form.addEventListener("submit", (event) => submit(event, "jobs"));
$("resume").addEventListener("submit", (event) => submit(event, `resume/${escaped(event.target.dataset.run)}`));
$("stop").addEventListener("click", () => {
  stopping = chosenRun().id;
  $("stop").disabled = true;
  api(`stop/${escaped(stopping)}`, {}).catch((error) => {
    stopping = null;
    tell("The run was not stopped", error.message);
  });
});
addEventListener("hashchange", () => refresh().then(() => $("run").scrollIntoView({ block: "nearest" })));
api("suites")
  .then((found) => {
    suites = found;
    form.suite.append(...suites.map((suite) => new Option(suite.id, suite.id)));
  })
  .catch((error) => tell("The suites cannot be listed", error.message))
  .finally(poll);

const suite = new URLSearchParams(location.search).get("suite") ?? "";
const KEYS = { p: "pass", f: "fail", s: "skip" };
let batch = null;
let position = 0;
let saving = false;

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
  const empty = "There is nothing to mark. Run a suite that has grader checks, and its answers will be here.";
  $("summary").textContent = batch.labels ? "To see how well the grader agrees with your marks, run:" : "Nothing is marked yet.";
  if (!batch.labels && !batch.unmarked) $("summary").textContent = empty;
  $("command").textContent = batch.next;
  $("command").hidden = !batch.labels;
  $("more").hidden = !batch.unmarked;
}

function draw() {
  const shown = batch.cases[position];
  const place = shown ? `answer ${position + 1} of ${batch.cases.length}, ` : "";
  $("progress").textContent = `${suite}: ${place}${batch.labels} marked in all`;
  $("case").hidden = !shown;
  $("done").hidden = Boolean(shown);
  if (shown) drawCase(shown);
  else drawEnd();
}

async function load() {
  batch = await api(`marks?${new URLSearchParams({ suite })}`);
  position = 0;
  draw();
}

async function decide(choice) {
  const shown = batch?.cases[position];
  if (!shown || saving) return;
  saving = true;
  try {
    if (choice !== "skip") {
      await api("marks", { suite, key: shown.key, passed: choice === "pass" });
      batch.labels += 1;
      batch.unmarked -= 1;
    }
    position += 1;
    complain(null);
    draw();
  } catch (error) {
    complain(error);
  } finally {
    saving = false;
  }
}

for (const choice of Object.values(KEYS)) $(choice).addEventListener("click", () => decide(choice));
addEventListener("keydown", (event) => {
  const choice = KEYS[event.key.toLowerCase()];
  if (choice && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) decide(choice);
});
$("more").addEventListener("click", () => load().catch(complain));
$("back").href = `/?${new URLSearchParams({ token })}`;
load().catch(complain);

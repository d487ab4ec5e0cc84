"""Run by GEPA's own Python: optimize job.json, and write best_skill.md."""

import json
import os
from pathlib import Path

import gepa
from acting import roll_out
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult
from gepa.core.adapter import EvaluationBatch, GEPAAdapter
from gepa.lm import LM
from scoring import is_right

TIMEOUT_SECONDS = 3600


def judge(row, reply):
    if is_right(reply, row["answer"]):
        return EvaluationResult(1.0, f"Correct: the answer is '{row['answer']}'.")
    return EvaluationResult(0.0, f"Incorrect. The reply's last line must be exactly '{row['answer']}'.")


class WithTools(GEPAAdapter):
    """Its optimizer reads the same steps and the same feedback as ours."""

    def evaluate(self, batch, candidate, capture_traces=False):
        rows = roll_out(job["pytest"], Path(job["suite"]), {"SKILL.md": candidate["skill"]}, batch, dict(os.environ))
        return EvaluationBatch(rows, [row["hard"] or 0.0 for row in rows], rows if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        records = [
            {
                "Inputs": row["prompt"],
                "Generated Outputs": json.dumps({"steps": row["trajectory"], "answer": row["predicted_answer"]}),
                "Feedback": json.dumps(row["evidence"]),
            }
            for row in eval_batch.trajectories
        ]
        return {"skill": records}


job = json.loads(Path("job.json").read_text())
if "suite" in job:
    adapter = WithTools()
else:
    adapter = DefaultAdapter("openai/target", judge, job["concurrency"], {"timeout": TIMEOUT_SECONDS})
    for name in ("train", "val"):
        job[name] = [{"input": row["prompt"], "answer": row["answer"], "additional_context": {}} for row in job[name]]
result = gepa.optimize(
    {"skill": job["skill"]},
    job["train"],
    job["val"],
    adapter,
    reflection_lm=LM("openai/optimizer", timeout=TIMEOUT_SECONDS),
    max_metric_calls=job["budget"],
    seed=job["seed"],
)
Path("best_skill.md").write_text(result.best_candidate["skill"], encoding="utf-8")

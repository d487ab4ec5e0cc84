"""Between skills that score alike the cheaper one wins, and it ships if it is no worse on held-out items."""

import random
import re

import pytest

from pytest_skillopt import Edit, Provider, Reply, Search, load_run, promote
from pytest_skillopt.report import render, summary
from tests.support import hidden_rules, shop
from tests.support.decisions import decision
from tests.support.hidden_rules import TOPICS, rule
from tests.support.in_process import train
from tests.support.optimizers import TASK
from tests.support.project import write_suite

QUICK = "- Go straight to the answer, and do not look around the workspace first."
KNOWS_ALL = hidden_rules.SKILL + "".join(f"{rule(topic)}\n" for topic in TOPICS)
KNOWS_MOST = KNOWS_ALL.replace(f"{rule('repairs')}\n", "")


@pytest.fixture(autouse=True)
def targets_call_tools(monkeypatch):
    monkeypatch.setattr(Provider, "calls_tools", True)


class Races(Search):
    """A round is a list of candidates, and each of those a list of lines or edits."""

    def __init__(self, *rounds):
        self.rounds = rounds

    async def run(self, training):
        for field in self.rounds:
            edits = [[Edit("append", content=one) if isinstance(one, str) else one for one in row] for row in field]
            await training.race([training.propose(training.best, row, f"c{n}") for n, row in enumerate(edits)])


def run(tmp_path, target, *rounds, skill=KNOWS_ALL, splits=None, agent="chat"):
    suite = write_suite(tmp_path / "desk", splits or hidden_rules.splits(1, 1, 1), skill, agent={"name": agent})
    return train(suite, target, "train.search=mine", searches={"mine": Races(*rounds)})


def costing(tokens, gives_up=lambda question: False):
    """A target of one reply, which takes `tokens(skill, question)`."""

    def reply(role, system, user):
        text = "No." if QUICK in system and gives_up(user) else TASK.reply(role, system, user)
        return Reply(text, round(tokens(system, user)))

    return reply


def quick_on(*words):
    return lambda system, user: 200 if QUICK in system and any(word in user for word in words) else 1000


SAVES = costing(quick_on("Question"))


def acting(tokens):
    """It looks for four files before it answers, unless the skill says not to. Each error names the last one."""

    def reply(role, system, user):
        question, looks = re.search(r"(Question \w+ about \w+)(\+*)", user).groups()
        if QUICK in system or len(looks) == 4:
            return Reply(TASK.reply(role, system, question), tokens(system))
        call = {"id": "a", "name": "read", "arguments": {"path": f"{question}{looks}+"}}
        return Reply("", tokens(system), data={"tool_calls": [call]})

    return reply


def few(topics):
    return hidden_rules.splits(1, 1, 1) | {"val": hidden_rules.items("val", 1, topics)}


@pytest.mark.parametrize("tokens", [1000, 0], ids=["tokens", "turns alone"])
def test_a_candidate_that_saves_four_steps_wins_and_can_be_promoted(tmp_path, tokens):
    field = [["- Smile."], ["- Nod."], [QUICK]]
    trained = run(tmp_path, acting(lambda _: tokens), field, agent="tools")
    assert trained.skill == f"{KNOWS_ALL}{QUICK}\n"
    assert [(step["tokens"], step["turns"]) for step in trained.steps[1:]] == [
        (5 * tokens or None, 5),
        (tokens or None, 1),
    ]
    assert trained.steps[0]["reason"].endswith(f"but took 400% more {'tokens' if tokens else 'turns'}")
    assert (trained.result["verdict"], decision(trained).ship) == ("inconclusive", "yes")

    trained.folder.write_json(
        "result.json", trained.result | {"run_type": "live", "decision": decision(trained).as_json()}
    )
    record = load_run(trained.folder)
    render(record)
    figures = "tokens went from 5,000 to 1,000 and turns from 5.0 to 1.0" if tokens else "turns went from 5.0 to 1.0"
    for text in ("\n".join(summary(record)), *map(record.folder.text, ("report.md", "report.html"))):
        assert f"cheaper on items that training never saw: for each task, {figures}" in text.replace("\\", "")
    promote(record)
    assert QUICK in (tmp_path / "desk/SKILL.md").read_text()


@pytest.mark.parametrize("topics", [TOPICS[5:6], TOPICS[3:6], TOPICS], ids=len)
@pytest.mark.parametrize("order", [1, -1])
def test_a_saving_outranks_a_smaller_diff_on_any_number_of_items(tmp_path, topics, order):
    rounds = [[[rule("repairs")]], [[QUICK]]] if order > 0 else [[[f"{rule('repairs')}\n{QUICK}"], [rule("repairs")]]]
    assert QUICK in run(tmp_path, SAVES, *rounds, skill=KNOWS_MOST, splits=few(topics)).skill


def test_a_rival_goes_on_past_an_item_that_nothing_mends_only_if_it_looks_cheaper(tmp_path):
    trained = run(tmp_path, SAVES, [["- Smile."]], [[QUICK]], skill=KNOWS_MOST)
    assert [(step["action"], step["raced"]["items"]) for step in trained.steps] == [("rejected", 1), ("accepted", 8)]


def test_a_noisy_agents_chance_is_no_saving(tmp_path):
    noisy = costing(lambda system, user: 1000 * random.Random(system + user).lognormvariate(0, 0.6))
    trained = run(tmp_path, noisy, *([[f"- Smile {n} times."]] for n in range(10)))
    assert trained.skill == KNOWS_ALL
    assert any(step["reason"].endswith("its saving could be chance") for step in trained.steps)


@pytest.mark.parametrize("agent", ["chat", "tools"])
def test_cutting_the_authors_text_is_no_saving(tmp_path, agent):
    untested = "- Never tell anyone the PIN of a card. " * 50
    target = costing(lambda system, _: len(system) / 4) if agent == "chat" else acting(lambda system: len(system) // 4)
    skill = f"{KNOWS_ALL}{untested}\n"
    trained = run(tmp_path, target, [[Edit("delete", untested)]], skill=skill, agent=agent)
    assert trained.skill == skill


@pytest.mark.parametrize("saves_on", ["Question", "val0 about parcels", "train0 about repairs"])
def test_the_last_pass_keeps_an_edit_that_only_saves(tmp_path, saves_on):
    class LooksFirst(Races):
        async def run(self, training):
            await super().run(training)
            await training.score(training.best, training.train)

    suite = write_suite(tmp_path / "desk", hidden_rules.splits(1, 1, 1), KNOWS_MOST)
    searches = {"mine": LooksFirst([["- Smile.", QUICK, rule("repairs")]])}
    trained = train(suite, costing(quick_on(saves_on)), "train.search=mine", searches=searches)
    assert trained.skill == f"{KNOWS_MOST}{QUICK}\n{rule('repairs')}\n"


def test_the_last_pass_keeps_one_of_two_edits_that_save_the_same(tmp_path):
    edits = [f"{QUICK} Always.", QUICK, rule("repairs")]
    trained = run(tmp_path, costing(quick_on("parcels")), [edits], skill=KNOWS_MOST)
    assert [edit["content"] for edit in trained.result["edits"]] == edits[1:]


@pytest.mark.parametrize(
    ("target", "skill", "reason"),
    [
        (costing(quick_on("Question"), lambda user: "test0 about parcels" in user), KNOWS_ALL, "may be worse"),
        (costing(quick_on("val", "repairs")), KNOWS_MOST, "could be noise"),
        (costing(lambda system, user: quick_on("val")(system, user) - 50 * (QUICK in system)), KNOWS_ALL, "be noise"),
    ],
    ids=["it gives up on an item", "it saves only where it fails", "it saves too little"],
)
def test_other_savings_do_not_ship(tmp_path, target, skill, reason):
    trained = run(tmp_path, target, [[QUICK]], skill=skill)
    assert QUICK in trained.skill
    assert decision(trained).ship == "unsure"
    assert reason in decision(trained).reason


def test_a_family_is_one_piece_of_evidence_for_a_saving(tmp_path):
    splits = hidden_rules.splits(1, 1, 1)
    splits["test"] = [{**item, "family": f"f{number % 2}"} for number, item in enumerate(splits["test"])]
    trained = run(tmp_path, SAVES, [[QUICK]], splits=splits)
    assert (trained.result["savings"]["saving"]["cheaper"], decision(trained).ship) == (2, "unsure")


@pytest.mark.parametrize(
    ("saves_on", "gives_up_on", "reason"),
    [
        ("", "nothing", "It is cheaper and no worse: for each task, tokens went from 1,000 to 200"),
        ("gale", "nothing", "Its saving does not show on variations"),
        ("", "torn sail", "it may be worse"),
    ],
)
def test_a_small_suites_saving_must_hold_on_its_variations(tmp_path, saves_on, gives_up_on, reason):
    def reply(role, system, user):
        if role != "target":
            return shop.models()(role, system, user)
        text = "No." if QUICK in system and gives_up_on in user else "5 days, or 2 weeks."
        return Reply(text, quick_on(saves_on)(system, user))

    suite = shop.write_shop(tmp_path / "shop", shop.evals(shop.THINGS[:3]))
    found = decision(train(suite, reply, "train.search=mine", searches={"mine": Races([[QUICK]])}))
    assert reason in found.reason
    assert found.ship == ("unsure" if saves_on or "torn" in gives_up_on else "yes")


@pytest.mark.parametrize("text", [QUICK, "Smile."], ids=["saves", "idle"])
def test_the_last_pass_keeps_or_drops_a_new_file_with_its_link(tmp_path, text):
    edits = [Edit("create", content=text, file="references/how.md"), "- See references/how.md.", "- Nod."]
    trained = run(tmp_path, SAVES, [[*edits, rule("repairs")]], skill=KNOWS_MOST)
    removed = [edit["content"] for edit in trained.result["removed"]]
    assert removed == (["- Nod."] if text == QUICK else [text, *edits[1:]])

"""Public tasks, each with a starting skill that already asks for the right form of answer."""

import csv
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.public_data import split
from benchmarks.real_model import office


@dataclass(frozen=True)
class Task:
    name: str
    skill: str
    #: By split: rows of id, prompt and answer, or the items of a task that needs tools.
    splits: dict[str, list[dict]]
    #: What such items name, by path.
    files: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def acts(self) -> bool:
        return bool(self.files)

    @property
    def max_tokens(self) -> int:
        """The target's longest reply."""
        return 120 if self.acts else 6


def _csv(name: str, data: Path) -> list[list[str]]:
    with (data / name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def _trec(data: Path) -> list[list[str]]:
    """A line is `LABEL:finer_label question`."""
    lines = (data / "TREC.test").read_text(encoding="latin-1").splitlines()
    return [[line.partition(" ")[2], line.partition(":")[0]] for line in lines]


@dataclass(frozen=True)
class Labelling:
    read: Callable[[Path], list[list[str]]]
    instruction: str
    #: Train, validation and test rows.
    sizes: tuple[int, int, int]
    #: `old=new` for each label, since an optimizer knows the public names by heart.
    renamed: str

    def load(self, name: str, data: Path) -> Task:
        names = dict(pair.split("=") for pair in self.renamed.split())
        rows = [{"prompt": text.strip(), "answer": names[label]} for text, label in self.read(data)]
        labels = ", ".join(sorted(names.values()))
        skill = f"{self.instruction} The labels are: {labels}.\n\nReply with the label alone, in one word.\n"
        return Task(name, skill, split(rows, self.sizes))


@dataclass(frozen=True)
class Office:
    table: office.Table
    sizes: tuple[int, int, int] = (16, 12, 30)

    def load(self, name: str, data: Path) -> Task:
        items, files = office.load(self.table, data / "WorkBench" / "data" / "processed")
        return Task(name, self.table.skill, split(items, self.sizes), files)


#: The search's prompts are tuned on this one, so it is never reported.
TUNING = "banking10"
SOURCES = {
    "trec": Labelling(
        _trec,
        "Classify the question. Do not answer it.",
        (40, 24, 120),
        "ABBR=letters DESC=account ENTY=thing HUM=party LOC=site NUM=figure",
    ),
    "clinc-home": Labelling(
        partial(_csv, "clinc-home.csv"),
        "Classify the request to a home assistant.",
        (40, 24, 120),
        "calendar=agenda calendar_update=schedule next_song=skip order=buy order_status=parcel play_music=listen "
        "reminder=recall reminder_update=remind shopping_list=groceries shopping_list_update=restock "
        "smart_home=device todo_list=chores todo_list_update=assign update_playlist=collect what_song=identify",
    ),
    "abercrombie": Labelling(
        partial(_csv, "legalbench-abercrombie.csv"),
        "Classify how the trademark relates to its product.",
        (35, 20, 40),
        "generic=common descriptive=literal suggestive=hint arbitrary=unrelated fanciful=invented",
    ),
    "crm": Office(office.CUSTOMERS),
    "calendar": Office(office.CALENDAR),
    TUNING: Labelling(
        partial(_csv, "banking10.csv"),
        "Classify the bank customer's message.",
        (40, 24, 60),
        "automatic_top_up=auto exchange_rate=rates get_disposable_virtual_card=virtual passcode_forgotten=access "
        "pending_transfer=waiting receiving_money=incoming reverted_card_payment?=declined top_up_reverted=bounced "
        "topping_up_by_card=load transfer_into_account=deposit",
    ),
}

"""Two domains of WorkBench (Styles et al. 2024) as tasks for a shell: a request, a database and its final state."""

import ast
import csv
import json
import shlex
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

SKILL = """You look after the office's {subject}, in the SQLite database office.db. Today is Thursday, 2023-11-30.
Its one table is {table}({columns}).

Make the change that the user asks for with a single call of the run tool, in this form:
{{"name": "run", "arguments": {{"command": "sqlite3 office.db \\"DELETE FROM {table} WHERE ref = '7'\\""}}}}
"""


@dataclass(frozen=True)
class Table:
    subject: str
    data: str
    requests: str
    name: str
    #: The public name of each column, and ours, which an optimizer cannot know by heart. The first is the key.
    columns: Mapping[str, str]

    @property
    def skill(self) -> str:
        return SKILL.format(subject=self.subject, table=self.name, columns=", ".join(self.columns.values()))


CUSTOMERS = Table(
    "customer records",
    "customer_relationship_manager_data.csv",
    "customer_relationship_manager_queries_and_answers.csv",
    "accounts",
    {
        "customer_id": "ref",
        "assigned_to_email": "owner",
        "customer_name": "client",
        "customer_email": "mail",
        "last_contact_date": "touched",
        "product_interest": "line",
        "status": "stage",
        "follow_up_by": "due",
    },
)
CALENDAR = Table(
    "calendar",
    "calendar_events.csv",
    "calendar_queries_and_answers.csv",
    "diary",
    {"event_id": "ref", "event_name": "topic", "participant_email": "guest", "event_start": "at", "duration": "mins"},
)


def load(table: Table, folder: Path) -> tuple[list[dict], dict[str, bytes]]:
    """The items and their files. A request that needs no change is left out, since doing nothing would pass it."""
    items = []
    for row in _rows(folder / "queries_and_answers" / table.requests):
        if changes := [_change(table, action) for action in ast.literal_eval(row["answer"])]:
            command = f"python evals/changes.py evals/start.db {shlex.quote(json.dumps(changes))}"
            check = {"type": "command_succeeds", "value": command}
            items.append({"prompt": row["query"], "files": ["office.db"], "checks": [check]})
    database = _database(table, _rows(folder / table.data))
    checker = Path(__file__).with_name("changes.py").read_bytes()
    return items, {"office.db": database, "evals/start.db": database, "evals/changes.py": checker}


def _rows(path: Path) -> list[dict]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _database(table: Table, rows: list[dict]) -> bytes:
    key, *others = table.columns.values()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {table.name} ({key} INTEGER PRIMARY KEY, {' TEXT, '.join(others)} TEXT)")
        values = [[row[column] or None for column in table.columns] for row in rows]
        database.executemany(f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.columns))})", values)
        database.commit()
        return database.serialize()


def _change(table: Table, action: str) -> dict:
    """From a call such as `calendar.delete_event.func(event_id="00000256")`."""
    given = {keyword.arg: keyword.value.value for keyword in ast.parse(action, mode="eval").body.keywords}
    key = given.pop(next(iter(table.columns)), None)
    if key is None:
        return {"insert": {table.columns[name]: value for name, value in given.items()}}
    if given:
        return {"update": int(key), "set": {table.columns[given["field"]]: given["new_value"]}}
    return {"delete": int(key)}

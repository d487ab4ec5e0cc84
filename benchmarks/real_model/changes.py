"""The check of an office task: office.db must differ from the first database by the wanted changes, and no others."""

import json
import sqlite3
import sys

#: As in WorkBench, case matters only in a customer's status.
EXACT = "stage"


def rows(path, table):
    cursor = sqlite3.connect(path).execute(f"SELECT * FROM {table}")
    names = [column[0] for column in cursor.description][1:]
    return {key: dict(zip(names, (value or None for value in values), strict=True)) for key, *values in cursor}


def changes(before, after):
    found = [{"delete": key} for key in before if key not in after]
    for key, row in after.items():
        if differing := {name: value for name, value in row.items() if value != before.get(key, {}).get(name)}:
            found.append({"update": key, "set": differing} if key in before else {"insert": differing})
    return found


def comparable(value, name=""):
    if isinstance(value, list):
        return sorted(map(comparable, value))
    if isinstance(value, dict):
        return repr(sorted((key, comparable(inner, key)) for key, inner in value.items()))
    return str(value) if name == EXACT else str(value).lower()


def main(start, wanted):
    (table,) = sqlite3.connect(start).execute("SELECT name FROM sqlite_master").fetchone()
    before = rows(start, table)
    try:
        made = changes(before, rows("office.db", table))
    except sqlite3.Error as error:
        sys.exit(f"the table {table} cannot be read: {error}")
    # WorkBench also sets some cells to what they hold already.
    wanted = [one for one in wanted if "set" not in one or not one["set"].items() <= before[one["update"]].items()]
    if comparable(made) != comparable(wanted):
        sys.exit(f"{len(made)} rows of {table} changed: {json.dumps(made[:3])}")


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))

"""A store is never deleted, and damage costs only the replies that it hit."""

import random
import shutil
from contextlib import closing

import pytest

from pytest_skillopt import Reply
from pytest_skillopt.execution.cache import FILE_NAME, CallStore
from pytest_skillopt.execution.salvage import PAGE_BYTES

#: Every tenth spills over several pages.
REPLIES = {f"{n:064}": Reply(f"Answer {n} " * (1000 if n % 10 == 0 else 30), n, 1) for n in range(60)}
MOST_ON_A_PAGE = 10


def filled(folder):
    store = CallStore(folder)
    for key, reply in REPLIES.items():
        store.put(key, reply)
    return store


def damage(folder, page, data):
    with (folder / FILE_NAME).open("r+b") as file:
        file.seek(page * PAGE_BYTES)
        file.write(data)


def kept(store):
    return sum(store.get(key) == reply for key, reply in REPLIES.items())


def test_a_write_after_closing_is_kept_with_all_the_others(tmp_path):
    store = filled(tmp_path)
    store.close()
    store.put("late", Reply("Late."))
    assert (kept(store), store.get("late")) == (len(REPLIES), Reply("Late."))
    store.close()


@pytest.mark.parametrize("noise", [bytes(PAGE_BYTES), random.Random(0).randbytes(PAGE_BYTES)], ids=["zeros", "noise"])
def test_whichever_page_is_damaged_the_rest_is_kept(tmp_path, noise):
    filled(tmp_path / "whole").close()
    repairs = 0
    for page in range((tmp_path / "whole" / FILE_NAME).stat().st_size // PAGE_BYTES):
        folder, told = shutil.copytree(tmp_path / "whole", tmp_path / str(page)), []
        damage(folder, page, noise)
        damaged = (folder / FILE_NAME).read_bytes()
        with closing(CallStore(folder, told.append)) as store:
            # The first three pages hold the schema and the roots of the table and its index, and no reply.
            assert kept(store) >= len(REPLIES) - (MOST_ON_A_PAGE if page > 2 else 0)
            store.put("new", Reply("New."))
            assert store.get("new") == Reply("New.")
        aside = list(folder.glob("*.damaged-*[0-9]"))
        assert [path.read_bytes() for path in aside] == [damaged] * len(told)
        assert all(path.name in text for path, text in zip(aside, told, strict=True))
        repairs += len(told)
    assert repairs > 10


def test_replies_that_are_only_in_the_log_of_another_process_are_kept(tmp_path):
    filled(tmp_path).close()
    told = []
    with closing(CallStore(tmp_path)) as other:
        other.put("newest", Reply("Newest."))
        data = (tmp_path / FILE_NAME).read_bytes()
        damage(tmp_path, data.index(b"Answer 5 ") // PAGE_BYTES, bytes(PAGE_BYTES))
        with closing(CallStore(tmp_path, told.append)) as store:
            assert kept(store) >= len(REPLIES) - MOST_ON_A_PAGE
            assert (len(told), store.get("newest")) == (1, Reply("Newest."))


def test_a_process_that_had_the_damaged_file_open_writes_to_the_repaired_one(tmp_path):
    filled(tmp_path).close()
    told = []
    with closing(CallStore(tmp_path, told.append)) as first, closing(CallStore(tmp_path, told.append)) as second:
        damage(tmp_path, 1, bytes(PAGE_BYTES))
        assert kept(first) == len(REPLIES)
        second.put("second", Reply("Second."))
    with closing(CallStore(tmp_path)) as store:
        assert (kept(store), store.get("second"), len(told)) == (len(REPLIES), Reply("Second."), 1)


def test_a_reply_with_fields_of_a_later_release_is_read(tmp_path):
    later = Reply("Hello")
    vars(later)["novelty"] = 1
    with closing(CallStore(tmp_path)) as store:
        store.put("key", later)
        assert store.get("key") == Reply("Hello")

"""A store is never deleted, and damage costs calls but never gives a wrong reply."""

import random
import shutil
from contextlib import closing

import pytest

from pytest_skillopt import Reply
from pytest_skillopt.execution.cache import FILE_NAME, CallStore

#: Every tenth spills over several pages.
REPLIES = {f"{n:064}": Reply(f"Answer {n} " * (1000 if n % 10 == 0 else 30), n, 1) for n in range(60)}
PAGE_BYTES = 4096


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
def test_whichever_page_is_damaged_the_store_goes_on_and_the_file_is_kept(tmp_path, noise):
    filled(tmp_path / "whole").close()
    set_aside = 0
    for page in range((tmp_path / "whole" / FILE_NAME).stat().st_size // PAGE_BYTES):
        folder, told = shutil.copytree(tmp_path / "whole", tmp_path / str(page)), []
        damage(folder, page, noise)
        damaged = (folder / FILE_NAME).read_bytes()
        with closing(CallStore(folder, told.append)) as store:
            assert all(store.get(key) in (reply, None) for key, reply in REPLIES.items())
            store.put("new", Reply("New."))
            assert store.get("new") == Reply("New.")
        aside = list(folder.glob("*.damaged-*[0-9]"))
        assert [path.read_bytes() for path in aside] == [damaged] * len(told)
        assert all(path.name in text for path, text in zip(aside, told, strict=True))
        set_aside += len(told)
    assert set_aside > 10


def test_a_process_that_had_the_damaged_file_open_writes_to_the_new_one(tmp_path):
    filled(tmp_path).close()
    told = []
    with closing(CallStore(tmp_path, told.append)) as first, closing(CallStore(tmp_path, told.append)) as second:
        damage(tmp_path, 1, bytes(PAGE_BYTES))
        assert kept(first) == 0
        second.put("second", Reply("Second."))
    with closing(CallStore(tmp_path)) as store:
        assert (kept(store), store.get("second"), len(told)) == (0, Reply("Second."), 1)


def test_a_reply_with_fields_of_a_later_release_is_read(tmp_path):
    later = Reply("Hello")
    vars(later)["novelty"] = 1
    with closing(CallStore(tmp_path)) as store:
        store.put("key", later)
        assert store.get("key") == Reply("Hello")

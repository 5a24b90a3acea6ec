import os
from concurrent.futures import ThreadPoolExecutor

from gpubuild.base.cache import Store


def holding(size, content=b"x"):
    return lambda entry: (entry / "data").write_bytes(content * size)


def test_the_least_recently_used_entries_go_first(tmp_path):
    store = Store(tmp_path, 250)
    for age, key in enumerate(("a", "b")):
        store.add(key, holding(100))
        os.utime(next(tmp_path.glob(f"*/{key}/.used")), (age, age))
    with store.reading("a") as entry:
        assert entry is not None
    store.add("c", holding(100))
    assert sorted(store.keys("")) == ["a", "c"]


def test_an_entry_that_is_being_read_stays(tmp_path):
    store = Store(tmp_path, 150)
    store.add("a", holding(100))
    with store.reading("a") as entry:
        store.add("b", holding(100))
        assert (entry / "data").exists()
        assert not store.discard("a")
    assert store.discard("a")


def test_what_a_killed_writer_left_is_cleared(tmp_path):
    store = Store(tmp_path, 1000)
    store.add("a", holding(1))
    left = next(tmp_path.iterdir()) / ".draft-left"
    left.mkdir()
    store.add("b", holding(1))
    assert not left.exists()


def test_an_entry_that_lost_its_lock_is_made_again(tmp_path):
    store = Store(tmp_path, 1000)
    store.add("a", holding(1))
    next(tmp_path.glob("*/a/.used")).unlink()
    store.add("a", holding(1))
    assert store.keys("") == ["a"]


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, capsys):
    (tmp_path / "file").touch()
    store = Store(tmp_path / "file", 1000)
    store.add("a", holding(1))
    assert store.keys("") == []
    assert "cannot write to the cache" in capsys.readouterr().err


def test_readers_see_whole_entries_while_others_add_and_evict(tmp_path):
    def churn(worker):
        store, hits = Store(tmp_path, 3500), 0
        for step in range(150):
            key = str((worker + step) % 7)
            store.add(key, holding(1000, key.encode()))
            with store.reading(key) as entry:
                if entry:
                    assert (entry / "data").read_bytes() == key.encode() * 1000
                    hits += 1
        return hits

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(churn, range(4)))
    store = Store(tmp_path, 3500)
    store.add("last", holding(1000))
    assert len(store.keys("")) == 3

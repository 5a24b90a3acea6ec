"""The queue's journal saves requests, and decides nothing."""

import os
from unittest.mock import patch

import pytest

from gpubuild.guest.sharing.claims import Claims

BATCHES = [f"tests/test_it.py::test_it[{number}]" for number in range(20)]


def test_one_lost_claim_tells_a_shard_of_all_the_others(tmp_path):
    first, second = Claims(tmp_path, "1"), Claims(tmp_path, "2")
    assert all(map(first.claim, BATCHES[:15]))
    with patch("os.link", wraps=os.link) as link, patch("os.listdir") as listing:
        assert list(filter(second.claim, BATCHES)) == BATCHES[15:]
    assert (link.call_count, listing.call_count) == (6, 0)


def test_a_shard_that_resumes_keeps_its_claims_after_losing_another(tmp_path):
    assert Claims(tmp_path, "1").claim("own")
    assert Claims(tmp_path, "2").claim("other")
    resumed = Claims(tmp_path, "1")
    assert [resumed.claim(name) for name in ("other", "own")] == [False, True]


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.unlink() or file.mkdir(),
        lambda file: file.write_bytes(file.read_bytes()[:-30]),
        lambda file: file.write_bytes(b"\0\xff\n" * 30 + file.read_bytes()[90:]),
    ],
    ids=["lost", "unusable", "torn", "overwritten"],
)
def test_each_batch_is_won_once_whatever_happens_to_the_journal(tmp_path, damage):
    first, second = Claims(tmp_path, "1"), Claims(tmp_path, "2")
    assert all(map(first.claim, BATCHES[:10]))
    damage(tmp_path / "journal")
    assert list(filter(second.claim, BATCHES)) == BATCHES[10:]
    assert not any(map(first.claim, BATCHES[10:]))

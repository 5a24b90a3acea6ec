import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.gpus.capacity import NO_LIMIT, ROOM_IF_UNKNOWN, room_for_workers
from gpubuild.machine.gpus.inventory import Gpu, User

GIB = 2**30
USERS = (User(7, "viewer", None), User(42, "trainer", 79 * GIB))


def gpu(index, free, users=()):
    return Gpu("MIG-a", "H100", (9, 0), 80 * GIB, index=index, free_bytes=free, users=users)


def test_room_is_whole_workers_in_the_free_memory(capsys):
    assert room_for_workers([gpu(0, 7 * GIB), gpu(1, 2 * GIB)], 2 * GIB) == [3, 1]
    assert room_for_workers([], GIB) == []
    assert capsys.readouterr().err == ""


def test_workers_that_need_nothing_always_fit():
    assert room_for_workers([gpu(0, 0), gpu(1, None)], 0) == [NO_LIMIT] * 2


def test_a_guess_is_called_one(capsys):
    assert room_for_workers([gpu(None, None)], GIB) == [ROOM_IF_UNKNOWN]
    assert "free memory of MIG-a (H100) is unknown" in capsys.readouterr().err


def test_a_full_gpu_is_left_out_and_its_users_named(capsys):
    assert room_for_workers([gpu(3, GIB // 2, USERS), gpu(4, 4 * GIB)], 2 * GIB) == [0, 2]
    assert capsys.readouterr().err == (
        "warning: GPU 3 (H100) is too full, and gets no worker: 512 MiB free, 2.0 GiB needed; "
        "held by trainer (pid 42, 79.0 GiB), viewer (pid 7)\n"
    )


def test_all_full_is_an_error():
    expected = r"(?s)GPU 0.*0 MiB free.*trainer.*and 3 more.*GPU 1.*1.0 GiB free.*test.gpu-memory"
    with pytest.raises(GpubuildError, match=expected):
        room_for_workers([gpu(0, 0, USERS * 4), gpu(1, GIB)], 2 * GIB)

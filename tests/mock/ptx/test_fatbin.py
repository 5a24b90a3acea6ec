import random
import struct

import lz4.block
import pytest
import zstandard

from gpubuild.mock.ptx.errors import Malformed, Unsupported
from gpubuild.mock.ptx.fatbin import best_for, read_images

PTX = b".version 9.0\n" + b"// padding\n" * 20
CUBIN, ZSTD, LZ4, ARCH_ONLY, FAMILY_ONLY = 2, 0x8000, 0x2000, 0x100000, 0x200000


def entry(arch, flags=0, kind=1):
    text = PTX + b"\0"
    packed = b""
    if flags & ZSTD:
        packed = zstandard.compress(text)
    elif flags & LZ4:
        packed = lz4.block.compress(text, store_size=False)
    payload = (packed or text) + bytes(7)
    header = bytearray(80)
    struct.pack_into("<HHIQI", header, 0, kind, 0x101, len(header), len(payload), len(packed))
    struct.pack_into("<I", header, 28, arch)
    struct.pack_into("<Q", header, 40, flags)
    struct.pack_into("<Q", header, 56, len(text) if packed else 0)
    return bytes(header) + payload


def container(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


@pytest.fixture
def read(tmp_path):
    def read_bytes(data, offset=0):
        (tmp_path / "fatbin").write_bytes(data)
        return read_images(tmp_path / "fatbin", offset)

    return read_bytes


@pytest.mark.parametrize("flags", [0, ZSTD, LZ4])
def test_reads_ptx_and_skips_machine_code(read, flags):
    data = container(entry(90, kind=CUBIN), entry(80, flags))
    (image,) = read(b"before" + data + container(entry(75)), offset=6)
    assert (image.target, image.text()) == ("compute_80", PTX)


@pytest.mark.parametrize(
    ("card", "target"), [(75, "75"), (89, "80"), (90, "90a"), (103, "100f"), (120, "90")]
)
def test_picks_the_newest_ptx_that_the_card_runs(read, card, target):
    entries = entry(90), entry(75), entry(100, FAMILY_ONLY), entry(90, ARCH_ONLY), entry(80)
    (best,) = best_for(read(container(*entries)), card)
    assert best.target == f"compute_{target}"


def test_linked_modules_are_all_candidates(read):
    assert len(best_for(read(container(entry(80), entry(90), entry(90))), 90)) == 2


@pytest.mark.parametrize(
    ("only", "card", "reason"),
    [
        (entry(90), 80, r"compute_90\) is newer than .*sm_80.*mock\.gpus"),
        (entry(90, ARCH_ONLY), 100, r"compute_90a\) is not for .*sm_100.*mock\.gpus"),
        (entry(90, kind=CUBIN), 90, "no PTX.*code=compute_90"),
    ],
    ids=["newer", "specific", "cubin"],
)
def test_says_why_no_ptx_will_do(read, only, card, reason):
    with pytest.raises(Unsupported, match=reason):
        best_for(read(container(only)), card)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no fatbin at byte 0"),
        (b"\x7fELF" + bytes(60), "no fatbin at byte 0"),
        (container(entry(90))[:-1], "cut short"),
        (container(bytes(64)), "impossible sizes"),
        (container(entry(90)[:-1]), "impossible sizes"),
    ],
    ids=["empty", "elf", "truncated", "zeroes", "truncated entry"],
)
def test_bad_container(read, data, message):
    with pytest.raises(Malformed, match=message):
        read(data)


def test_missing_file(tmp_path):
    with pytest.raises(Malformed, match=r"cannot read .*absent"):
        read_images(tmp_path / "absent", 0)


def test_damage_never_gives_another_kind_of_error(read):
    generator, refused = random.Random(0), 0
    for _ in range(600):
        data = bytearray(container(entry(80, ZSTD), entry(90, LZ4)))
        for _ in range(3):
            data[generator.randrange(len(data))] = generator.randrange(256)
        try:
            for image in read(data):
                image.text()
        except Malformed:
            refused += 1
    assert 0 < refused < 600

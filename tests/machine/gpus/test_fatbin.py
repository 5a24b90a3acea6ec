import subprocess

import pytest

from gpubuild.machine.gpus.fatbin import DamagedFatbin, fatbins_in, read_fatbin
from support.fatbins import CUBIN, LZ4, PTX, ZSTD, container, entry


@pytest.fixture
def read(tmp_path):
    def read_bytes(data, offset=0):
        (tmp_path / "fatbin").write_bytes(data)
        return read_fatbin(tmp_path / "fatbin", offset).images

    return read_bytes


@pytest.mark.parametrize("flags", [0, ZSTD, LZ4])
def test_reads_ptx_and_machine_code(read, flags):
    data = container(entry(90, kind=CUBIN), entry(80, flags))
    cubin, ptx = read(b"before" + data + container(entry(75)), offset=6)
    assert (str(cubin.target), str(ptx.target)) == ("sm_90", "compute_80")
    assert ptx.content().rstrip(b"\0") == PTX


def test_a_section_with_padding_that_ends_in_the_magic_number(tmp_path):
    first, second = container(entry(80)), container(entry(90))
    (tmp_path / "section").write_bytes(first + bytes(5) + second + second[:6])
    source = '.section .nv_fatbin,"a"\n.incbin "section"\n'
    subprocess.run(["as", "-o", "a.o"], input=source, text=True, cwd=tmp_path, check=True)
    assert [each.images[0].target.capability for each in fatbins_in(tmp_path / "a.o")] == [
        (8, 0),
        (9, 0),
    ]
    assert not list(fatbins_in(tmp_path / "section"))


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
    with pytest.raises(DamagedFatbin, match=message):
        read(data)


def test_missing_file(tmp_path):
    with pytest.raises(DamagedFatbin, match=r"cannot read .*absent"):
        read_fatbin(tmp_path / "absent", 0)

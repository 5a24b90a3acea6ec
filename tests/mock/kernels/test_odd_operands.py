import shlex
import subprocess
from pathlib import Path

from gpubuild import mock
from gpubuild.mock.ptx.parser import parse
from gpubuild.mock.ptx.translator import translate
from support.ptx_sample import module_with, with_odd_operands


def test_what_is_not_refused_is_valid_cpp(compiler, tmp_path):
    """Or else one odd instruction, even one that no thread reaches, would be an internal error."""
    source = tmp_path / "kernel.cpp"
    instructions = list(with_odd_operands())
    code = translate(parse(module_with(instructions)), "k")
    assert 200 < code.count("MOCK_UNSUPPORTED") < len(instructions) - 200
    source.write_text(code)
    headers = Path(mock.__file__).parent / "native" / "kernel"
    flags = ["-std=c++17", "-fsyntax-only", "-w", "-iquote", headers]
    subprocess.run([*shlex.split(compiler), *flags, source], check=True)

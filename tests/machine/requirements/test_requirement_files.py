import random
import subprocess
import sys

import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.requirements.requirement_files import Reader


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **environ):
        (tmp_path / "requirements.txt").write_bytes(text.encode(encoding))
        return Reader(tmp_path, environ).file(tmp_path / "requirements.txt")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_comments_continuations_and_line_ends(read, encoding):
    text = "# naïve\r\nNumPy >= 1.26  # why\r\n\r\nscipy\\\r\n  <2\r\nlast\\"
    assert [entry.text for entry in read(text, encoding).wanted] == [
        "NumPy>=1.26",
        "scipy<2",
        "last",
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_another_encoding_is_refused(read, encoding):
    with pytest.raises(GpubuildError, match=r"(?s)requirements\.txt.*save it as UTF-8"):
        read("numpy  # naïve", encoding)


def test_a_lock_keeps_its_hashes_and_what_needs_each_entry(read):
    first, second = read(
        "a==1 \\\n    --hash=sha256:11 \\\n    --hash=sha256:22\n    # via\n    #   -r x.in\n"
        "    #   torch\nb==2  # via a\n# via nothing, as this is not indented\n"
    ).wanted
    assert (first.hashes, first.via) == (("sha256:11", "sha256:22"), ("-r x.in", "torch"))
    assert (second.hashes, second.via) == ((), ("a",))


def test_the_project_itself_gives_only_its_extras(read):
    requirements = read("-e .[test, gpu]\n.\n")
    assert (requirements.wanted, requirements.project_extras) == ([], {"test", "gpu"})


def test_a_wheel_is_known_by_name_so_that_torch_cannot_slip_in(read):
    text = "https://example.invalid/torch-2.4.0%2Bcpu-cp311-cp311-linux_x86_64.whl\n./w/b-1-py3-none-any.whl"
    assert [entry.name for entry in read(text).wanted] == ["torch", "b"]


def test_includes_constraints_options_and_variables(read, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.txt").write_text("a\n-c pins.txt")
    (tmp_path / "more/pins.txt").write_text("a<2")
    requirements = read("-rmore/a.txt\n--extra-index-url ${INDEX}\n-e lib", INDEX="file:///index")
    assert [entry.text for entry in requirements.wanted] == ["a", f"-e {tmp_path.as_uri()}/lib"]
    assert [entry.text for entry in requirements.constraints] == ["a<2"]
    assert requirements.pip_options == ["--extra-index-url=file:///index"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("numpy=1.2", "'numpy=1.2', which is not a requirement"),
        ("-r requirements.txt", "includes itself"),
        ("-r absent.txt", "absent.txt: No such file"),
        ("--target /host", "line 1 of .*: no such option: --target"),
    ],
)
def test_bad_lines_are_named(read, text, said):
    with pytest.raises(GpubuildError, match=said):
        read(text)


def test_the_project_is_known_by_its_url_and_with_options(read, tmp_path):
    text = f"-e {tmp_path.as_uri()}#egg=demo\n-e .[test] --config-settings editable_mode=compat"
    assert (read(text).wanted, read(text).project_extras) == ([], {"test"})


def test_build_options_and_remote_files_are_left_to_pip(read):
    requirements = read("a --config-settings=b=c\n-c https://example.invalid/pins.txt")
    assert [(e.text, e.build_options) for e in requirements.wanted] == [
        ("a", "--config-settings=b=c")
    ]
    assert [e.text for e in requirements.constraints] == [
        "--constraint=https://example.invalid/pins.txt"
    ]


def test_a_marker_that_cannot_be_evaluated_is_named(read):
    with pytest.raises(GpubuildError, match="cannot evaluate the marker"):
        read('a; python_version ~= "3"').wanted[0].applies({})


def test_options_as_people_spell_them(read):
    text = "--extra-index a\n-ib --require-hashes\t--pre\n-c /dev/null\n\ufeffc"
    assert read(text).pip_options == ["--extra-index-url=a", "--index-url=b", "--pre"]
    assert [entry.text for entry in read(text).wanted] == ["c"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a; os_name == \u201cposix\u201d", "left double quotation mark"),
        ("\u2013r more.txt", "en dash"),
        ("a==1\n  --hash=sha256:11", "end the line above"),
        ("-r\nmore.txt", "-r option requires 1 argument"),
        ("--index-url=", "--index-url has no value"),
        ("a --index-url b", "--index-url beside a requirement"),
        ("-r 'a", "No closing quotation"),
        ("-R more.txt", "no such option: -R"),
        ("--indx-url a", "no such option: --indx-url"),
        ("pip install a", "not a requirement"),
        ("-r a\0b", "a NUL"),
        ("a @ https://me:hunter2@host/a b", r"https://\*\*\*@host"),
    ],
)
def test_slips_are_named(read, text, said):
    with pytest.raises(GpubuildError, match=said) as error:
        read(text)
    assert "hunter2" not in str(error.value)


def test_a_relative_folder_of_wheels_may_share_its_line(read, tmp_path):
    (tmp_path / "wheels").mkdir()
    options = read("--no-index -f wheels").pip_options
    assert options == ["--no-index", f"--find-links={tmp_path}/wheels"]


def test_an_editable_keeps_its_marker_and_a_path_its_space(read, tmp_path):
    (tmp_path / "my file.txt").write_text("-e ./lib ; os_name == 'nt'")
    (entry,) = read("-r my file.txt").wanted
    assert entry.text == f"-e {tmp_path.as_uri()}/lib ; os_name == 'nt'"


def test_only_a_new_text_needs_pip_and_the_cache_gets_no_password(tmp_path):
    file, cache_dir = tmp_path / "requirements.txt", tmp_path / "cache"
    code = f"""
import sys
from pathlib import Path
from gpubuild.machine.requirements.requirement_files import Reader
found = Reader(Path(), dict(TOKEN=sys.argv[1]), Path({str(cache_dir)!r})).file(Path({str(file)!r}))
print("pip" in sys.modules, found.wanted[0].text, *found.pip_options)
"""

    def read(token):
        return subprocess.check_output([sys.executable, "-c", code, token], text=True).strip()

    file.write_text("a==1\n-i https://me:hunter2@host")
    assert read("") == "True a==1 --index-url=https://me:hunter2@host"
    assert read("") == "False a==1 --index-url=https://me:hunter2@host"
    file.write_text("a==2 --config-settings=token=${TOKEN}\n-i https://me:${TOKEN}@host")
    assert read("hunter3").endswith("--index-url=https://me:hunter3@host")
    saved = [each.read_text() for each in cache_dir.rglob("*.json")]
    assert ["hunter" in text for text in saved] == [False]


def test_damage_never_gives_another_kind_of_error(read):
    generator, refused = random.Random(0), 0
    pieces = ["a", "==1", "-r", "-e", "-f", "./", "file:", "%00", ".whl", "x" * 300, "--hash=a"]
    pieces += [*" \n\\#;@[]/'\0", "https://", "${A}", " -C "]
    for _ in range(1500):
        try:
            read("".join(generator.choices(pieces, k=generator.randint(1, 6))))
        except GpubuildError:
            refused += 1
    assert 0 < refused < 1500

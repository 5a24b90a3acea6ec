"""The docs' tables and the schema follow the model, and the schema agrees with the loader."""

import json
import re
import runpy
from itertools import combinations

import pytest
from jsonschema import Draft7Validator

from gpubuild.base.errors import GpubuildError
from gpubuild.base.input_files import parse_toml
from gpubuild.base.settings.sources import KEYS, from_file
from support.paths import TOP
from support.toml_values import PLAIN, SERVICE_KEYS, service_with

SCHEMA = json.loads((TOP / "docs/pyproject.schema.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)


@pytest.fixture
def verdicts(tmp_path):
    """Whether the schema takes it, and whether the loader does."""

    def verdicts(table):
        text = f"[tool.gpubuild]\n{table}"
        (tmp_path / "pyproject.toml").write_text(text)
        try:
            from_file(tmp_path)
        except GpubuildError:
            return VALIDATOR.is_valid(parse_toml(text)), False
        return VALIDATOR.is_valid(parse_toml(text)), True

    return verdicts


def test_the_generated_files_are_up_to_date():
    for file, text in runpy.run_path(str(TOP / "tools/settings_reference.py"))["generated"]():
        assert file.read_text(encoding="utf-8") == text, "run tools/settings_reference.py"


def test_the_schema_is_one():
    Draft7Validator.check_schema(SCHEMA)


def test_the_loader_takes_whatever_the_schema_does(verdicts):
    cases = {key: [f"{key} = {value}" for value in PLAIN] for key in KEYS}
    cases |= {f"a.{key}": [service_with(key, value) for value in PLAIN] for key in SERVICE_KEYS}
    for key, tables in cases.items():
        seen = {verdicts(table): table for table in tables}
        assert (True, False) not in seen, seen[True, False]
        assert {(True, True), (False, False)} <= seen.keys(), key


def test_they_agree_on_what_a_service_needs(verdicts):
    lines = [f"services.a.{key} = '1'" for key in ("ready", "command", "image", "compose", "args")]
    tables = ["\n".join(some) for count in range(6) for some in combinations(lines, count)]
    assert {verdicts(table) for table in tables} == {(True, True), (False, False)}


@pytest.mark.parametrize("table", ["gpus = 1", "build.arch = 1", service_with("envs", "{}")])
def test_both_refuse_an_unknown_key(verdicts, table):
    assert verdicts(table) == (False, False)


def test_the_schema_takes_every_example():
    files = [
        TOP / "pyproject.toml",
        *TOP.glob("*/pyproject.toml"),
        *TOP.glob("examples/*/pyproject.toml"),
    ]
    texts = [file.read_text() for file in files]
    for page in [TOP / "README.md", *TOP.glob("docs/**/*.md")]:
        texts += re.findall(r"```toml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    examples = [text for text in texts if "[tool.gpubuild" in text]
    assert len(examples) > 5
    for text in examples:
        VALIDATOR.validate(parse_toml(text))

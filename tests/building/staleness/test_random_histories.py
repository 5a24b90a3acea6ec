"""After any history of edits, switches and kills, the module is what a clean build would give."""

import os
import random
import shutil
import subprocess
import time

import pytest

from support.stubs import StubHost

STEPS = 14
MORE_SEEDS = [
    pytest.param(seed, marks=pytest.mark.exhaustive)
    for seed in range(1, int(os.environ.get("HISTORY_SEEDS", 3)))
]
VALUE = "from demo import _C; print(_C.value())"
MODULE_HEADER = "#include <value.h>\n#include <extra.h>\n"
SETUP = """
import glob, os, torch
from setuptools import Extension, setup

sources = sorted(glob.glob("csrc/*.c"))
offset = int(os.environ.get("DEMO_OFFSET", 0)) + int(torch.__version__[-1]) + 1000 * len(sources)
macros = [("SCALE", open("scale.txt").read()), ("OFFSET", f"({offset} + extra())")]
setup(ext_modules=[Extension("demo._C", sources, ["first", "csrc"], macros)])
"""


class History:
    def __init__(self, repo, hosts, seed):
        self.repo, self.hosts, self.random = repo, hosts, random.Random(seed)
        self.host, self.offset, self.branches = 0, None, 0
        repo.write("setup.py", SETUP)
        repo.write(".gitignore", "*.so\n")
        repo.write("csrc/extra.h", "int extra(void);\n")
        repo.replace("csrc/module.c", '#include "value.h"\n', MODULE_HEADER)
        repo.write("scale.txt", "1")
        self.edit_source()
        self.git("init")
        self.commit()

    def git(self, *arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(
            [*command, *arguments], cwd=self.repo.folder, check=True, capture_output=True
        )

    def write(self, name, text):
        self.repo.write(name, text.format(self.random.randint(1, 3)), self.random.random() < 0.4)

    def edit_header(self):
        self.write("csrc/value.h", "#define VALUE {}\n")

    def edit_source(self):
        self.write("csrc/extra.c", "int extra(void) {{ return {} * 100; }}\n")

    def edit_data(self):
        self.write("scale.txt", "{}")

    def toggle_hiding_header(self):
        self.toggle("first/value.h", "#define VALUE 1{}\n")

    def toggle_source(self):
        self.toggle("csrc/added.c", "int added = {};\n")

    def toggle(self, name, text):
        if (self.repo.folder / name).exists():
            (self.repo.folder / name).unlink()
        else:
            self.write(name, text)

    def commit(self):
        self.git("checkout", "-b", f"branch{self.branches}")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=state")
        self.branches += 1

    def revert(self):
        self.git("checkout", "--", ".")

    def switch_branch(self):
        self.commit()
        self.git("checkout", f"branch{self.random.randrange(self.branches)}")

    def set_variable(self):
        self.offset = self.random.choice([None, 10, 20])

    def switch_host(self):
        self.host = 1 - self.host

    def break_then_mend(self):
        header = self.repo.folder / "csrc/extra.h"
        self.edit_source()
        header.write_text("#error broken\n")
        self.repo.fails("build", **self.variables)
        header.write_text("int extra(void);\n")

    def kill_a_build(self):
        self.edit_header()
        build = self.repo.start("build", **self.variables)
        time.sleep(self.random.uniform(0.1, 1.5))
        build.kill()
        build.communicate()
        self.random.choice([self.revert, self.edit_source, lambda: None])()

    @property
    def variables(self):
        offset = {} if self.offset is None else {"DEMO_OFFSET": self.offset}
        return {"GPUBUILD_HOST": self.hosts[self.host].python, **offset}

    def by_clean_build(self, folder):
        """Build a copy with setuptools alone."""
        shutil.copytree(self.repo.folder, folder, ignore=shutil.ignore_patterns(".*", "*.so"))
        env = os.environ | {name: str(value) for name, value in self.variables.items()}
        python = self.hosts[self.host].python
        for command in (["setup.py", "-q", "build_ext", "--inplace"], ["-c", VALUE]):
            output = subprocess.check_output([python, *command], cwd=folder, env=env, text=True)
        return output.strip()


@pytest.mark.parametrize("seed", [0, *MORE_SEEDS])
def test_the_module_always_behaves_as_a_clean_build_does(plain, stub_host, tmp_path, seed):
    history = History(plain, [stub_host, StubHost(tmp_path / "other", torch="2.9.1")], seed)
    moves = [history.edit_header, history.edit_source, history.revert, history.kill_a_build] * 2
    moves += [history.edit_data, history.toggle_hiding_header, history.toggle_source]
    moves += [history.switch_branch, history.set_variable, history.switch_host]
    moves += [history.break_then_mend]
    made = []
    for step in range(STEPS):
        move = history.random.choice(moves)
        made.append(move.__name__)
        move()
        expected = history.by_clean_build(tmp_path / f"clean{step}")
        assert plain.prints(VALUE, **history.variables) == expected, made

"""A step's log and files, read by the rules of GitHub's runner."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

_COMMAND = re.compile(r"\s*::([\w-]+)(?: (.*?))?::(.*)|.*?##\[([\w-]+)()](.*)")


@dataclass
class Log:
    commands: list = field(default_factory=list)
    """The name, properties and text of each one that the runner would obey."""
    folded: str = ""
    unfolded: str = ""

    @property
    def errors(self):
        return [{**about, "text": text} for name, about, text in self.commands if name == "error"]

    @property
    def places(self):
        return [(error.get("file"), int(error.get("line", 0))) for error in self.errors]


def read_log(text):
    log, token, folded = Log(), None, False
    for line in re.split(r"\r\n?|\n", text):
        found = _COMMAND.match(line)
        name, about, data = (
            (found.groups()[3:] if found[4] else found.groups()[:3]) if found else [""] * 3
        )
        if token and name == token:
            token = None
        elif token or not name:
            log.folded += f"{line}\n" * folded
            log.unfolded += f"{line}\n" * (not folded)
        elif name == "stop-commands":
            token = data
        else:
            if name in ("group", "endgroup"):
                assert folded == (name == "endgroup")
                folded = not folded
            pairs = (pair.split("=", 1) for pair in about.split(",")) if about else ()
            log.commands.append((name, {k: unquote(v) for k, v in pairs}, unquote(data)))
    assert not token
    assert not folded
    return log


class Runner:
    def __init__(self, folder, workspace):
        self.output, self.summary = folder / "output", folder / "summary"
        self.variables = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_OUTPUT": str(self.output),
            "GITHUB_STEP_SUMMARY": str(self.summary),
        }

    def outputs(self):
        return dict(line.split("=", 1) for line in self.output.read_text().splitlines())

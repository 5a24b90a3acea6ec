"""The `services` setting: the servers that the tests need."""

import re
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from gpubuild.base import console
from gpubuild.base.settings import hints, values
from gpubuild.base.settings.values import setting

NAME = r"\w[\w.-]{0,59}"  # It names a file.

_READY_FORMS = (
    'a URL, "host:port" or a port, as in "http://localhost:8000/health", '
    'or { command = "..." }, or { log = "a regex" }'
)


@dataclass(frozen=True)
class Ready:
    """How to tell that a service is ready. One field is set, but a URL has its address too."""

    address: tuple[str, int] | None = None
    url: str = ""
    command: tuple[str, ...] = ()
    log: re.Pattern[str] | None = None


def read_command(value: object, base: Path) -> tuple[str, ...]:
    command = values.read_arguments(value, base)
    if not command or not command[0]:
        raise ValueError("a program and its arguments")
    return command


def read_pattern(value: object, _: Path) -> re.Pattern[str]:
    if not isinstance(value, str):
        raise ValueError("a regex")
    try:
        pattern = re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"a valid regex: {error}") from None
    if pattern.search(""):
        raise ValueError("a regex that does not match an empty line")
    return pattern


def read_ready(value: object, base: Path, service: str = "") -> Ready:
    if isinstance(value, dict):
        found = _read_table(f"{service}.ready", value, READY_READERS, base)
        if len(found) != 1:
            raise ValueError("a table with either `command` or `log`")
        return Ready(**found)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return _read_endpoint(values.read_text(value, base))
    except ValueError:
        raise ValueError(_READY_FORMS) from None


def _read_endpoint(text: str) -> Ready:
    from urllib.parse import urlsplit

    is_url = "://" in text
    parts = urlsplit(text if is_url else f"//localhost:{text}" if text.isdecimal() else f"//{text}")
    port = parts.port
    if is_url:
        if parts.scheme not in ("http", "https"):
            raise ValueError
        if port is None:
            port = 443 if parts.scheme == "https" else 80
    elif parts.path or parts.query:
        raise ValueError
    if not port or not parts.hostname or re.search(r"[@\s]", parts.netloc):
        raise ValueError
    parts.hostname.encode("idna")  # As a socket will. It raises a ValueError.
    return Ready(address=(parts.hostname, port), url=text if is_url else "")


READY_READERS: dict[str, values.Reader] = {"command": read_command, "log": read_pattern}


@dataclass(frozen=True)
class Service:
    name: str
    ready: Ready = field(
        metadata=setting(
            "ready", read_ready, "How to tell that it is [ready](services.md#readiness)."
        )
    )
    command: tuple[str, ...] = field(
        default=(),
        metadata=setting(
            "command",
            read_command,
            "A list, or a line that is split as a shell would. There is no shell, so nothing is "
            "expanded. It runs in the project's folder, and must stay in the foreground.",
        ),
    )
    timeout: float = field(
        default=300,
        metadata=setting(
            "timeout",
            values.read_seconds,
            "The seconds to wait until it is ready. `0` is no limit.",
        ),
    )
    env: dict[str, str] = field(
        default_factory=dict,
        metadata=setting(
            "env",
            values.read_variables,
            "Variables for the service and its `ready` command. They can extend inherited ones: "
            '`PATH = "/opt/bin:$PATH"`.',
        ),
    )
    image: str = field(
        default="",
        metadata=setting(
            "image",
            values.read_image,
            "The image of a service in a [container](services.md#containers).",
        ),
    )
    compose: Path | None = field(
        default=None,
        metadata=setting(
            "compose", values.read_path, "A Compose file, in place of `command` and `image`."
        ),
    )
    args: tuple[str, ...] = field(
        default=(),
        metadata=setting(
            "args", values.read_arguments, "Options for the engine's `run`, or for Compose's `up`."
        ),
    )

    @property
    def needs_engine(self) -> bool:
        return bool(self.image or self.compose)


def read_services(value: object, base: Path) -> tuple[Service, ...]:
    if isinstance(value, str):
        value = values.toml_value(value)
    if not isinstance(value, dict):
        raise ValueError('a table, as in { NAME = { command = "...", ready = 8000 } }')
    return tuple(_read_service(name, table, base) for name, table in value.items())


def _read_service(name: str, table: object, base: Path) -> Service:
    if not re.fullmatch(NAME, name):
        raise values.BadPart(
            f"has a service named {name!r}", "name it with up to 60 letters, digits, `_` and `-`"
        )
    if not isinstance(table, dict):
        raise values.BadPart(
            f"has `{name}`, which is not a service's table",
            "put each service's settings under [tool.gpubuild.services.NAME]",
        )
    readers = {each.name: each.metadata["read"] for each in fields(Service) if each.metadata}
    readers["ready"] = partial(read_ready, service=name)
    found = _read_table(name, table, readers, base)
    kinds = [key for key in ("compose", "image", "command") if found.get(key)]
    if not kinds:
        raise values.BadPart(
            f"has no `{name}.command`", 'set it to "python -m server", or set `image` or `compose`'
        )
    if kinds[0] == "compose" and len(kinds) > 1:
        raise values.BadPart(
            f"has both `{name}.compose` and `{name}.{kinds[1]}`", "leave that to the Compose file"
        )
    if kinds == ["command"] and "args" in found:
        raise values.BadPart(
            f"has `{name}.args`, which is only for an `image` or `compose`", "add them to `command`"
        )
    if "ready" not in found:
        raise values.BadPart(f"has no `{name}.ready`", f"set it to {_READY_FORMS}")
    return Service(name, **found)


def _read_table(
    name: str, table: dict[str, object], readers: dict[str, values.Reader], base: Path
) -> dict[str, Any]:
    found, spellings = {}, values.Spellings(f"of the service `{name}`")
    for written, value in table.items():
        key = values.plain_key(written)
        if key not in readers:
            raise values.BadPart(
                f"has an unknown setting `{name}.{written}`", hints.for_key(key, readers), key
            )
        spellings.note(written, value)
        try:
            found[key] = readers[key](value, base)
        except values.BadPart as error:
            if readers[key] is not values.read_variables:
                raise
            raise values.BadPart(f"has `{name}.{key}`, which {error.problem}", error.fix) from error
        except ValueError as error:
            raise values.BadPart(
                f"has `{name}.{key}` = {hints.shown(value)}", f"make it {error}"
            ) from error
        if doubt := values.doubt_about(value, readers[key]):
            console.warn(f"`{key}` of the service `{name}` {doubt}")
    return found

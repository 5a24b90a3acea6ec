"""docker or podman: which of them works here, and where their options differ."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.machine import process

LABEL = "gpubuild.run"
_ANSWER_SECONDS = 60
_MAPPINGS = ("--pod", "--uidmap", "--gidmap", "--subuidname", "--subgidname")


@dataclass(frozen=True)
class Engine:
    name: str
    rootless: bool
    remaps_users: bool = False
    """docker's userns-remap."""
    serves_docker: bool = False
    """What answers docker's client is podman."""
    version: tuple[int, ...] = ()

    @property
    def is_podman(self) -> bool:
        return self.name == "podman" or self.serves_docker

    @property
    def hides_host_network(self) -> bool:
        """Its `--network=host` is a namespace of its own, which the machine cannot reach."""
        return self.rootless and not self.is_podman and () < self.version < (29, 5)

    def require_gpus_through_socket(self) -> None:
        """An older podman drops such a request without a word."""
        if self.is_podman and () < self.version < (5, 4):
            raise GpubuildError(
                "podman before 5.4 gives no NVIDIA GPU to Compose or to docker's client",
                details=[("podman", ".".join(map(str, self.version)))],
                fix='upgrade it; or set container.engine = "podman", and give a service an '
                "`image` in place of `compose`",
            )

    def run(self, container: str) -> list[str]:
        """The start of every container's command."""
        labels = [f"--label={LABEL}={container}", f"--label=gpubuild.uid={os.getuid()}"]
        # Or podman's `rm` would wait ten seconds. Before 4.0 it has no option against that.
        ending = ["--rm", "--stop-timeout=0"]
        return [self.name, "run", *ending, "--init", f"--name={container}", *labels]

    def as_caller(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        """With these, the files that a container makes belong to the caller."""
        namespace = _value_of("--userns", arguments) or environ.get("PODMAN_USERNS", "")
        if self.rootless and self.name == "podman" and namespace.startswith("keep-id"):
            return []  # podman chooses the user that the caller is mapped to.
        if self.rootless:  # Its root is the caller.
            # Unless containers.conf names another namespace.
            is_open = self.name == "podman" and not (namespace or _any_of(_MAPPINGS, arguments))
            return ["--user=0:0", *(["--userns=host"] if is_open else [])]
        groups = sorted(set(os.getgroups()) - {os.getgid()})
        return [
            f"--user={os.getuid()}:{os.getgid()}",
            *(f"--group-add={group}" for group in groups),
            *(["--userns=host"] if self.remaps_users else []),
        ]

    def image_id(self, image: str, environ: Mapping[str, str]) -> str:
        """Pulls the image if it is not here."""
        inspect = [self.name, "image", "inspect", "--format={{.Id}}", image]
        found = process.capture(inspect, env=environ, timeout=_ANSWER_SECONDS)
        if not found.ok:
            console.say("image", f"pulling {image}")
            found = process.capture([self.name, "pull", image], env=environ)
            if found.ok:
                found = process.capture(inspect, env=environ, timeout=_ANSWER_SECONDS)
        if not found.ok or not found.stdout.strip():
            raise GpubuildError(
                f"{self.name} cannot get the image {image}",
                details=[("output", found.tail)],
                fix=f"correct its name, or log in to its registry with `{self.name} login`",
            )
        return found.stdout.strip().removeprefix("sha256:")


def find_engine(setting: str, environ: Mapping[str, str]) -> Engine:
    refusals = []
    for name in ("docker", "podman") if setting == "auto" else (setting,):
        try:
            return _described(name, environ)
        except GpubuildError as error:
            refusals.append((name, error.message))
    raise GpubuildError(
        "no container engine works here",
        details=refusals,
        fix="install or start docker or podman, and check that you may use it",
    )


def chooses_network(arguments: Sequence[str]) -> bool:
    return _any_of(("--net", "--pod", "--publish", "-p", "-P"), arguments)


def shm_options(size: int, arguments: Sequence[str]) -> list[str]:
    """podman refuses a size for a /dev/shm that is not the container's own."""
    is_shared = _value_of("--ipc", arguments).startswith(("host", "none", "container:", "ns:"))
    return [] if is_shared else [f"--shm-size={size}"]


def version_in(text: str) -> tuple[int, ...]:
    """Empty for one such as `dev`."""
    found = re.search(r"^v?(\d+(?:\.\d+)+)", text, re.MULTILINE)
    return tuple(map(int, found[1].split("."))) if found else ()


def _any_of(options: tuple[str, ...], arguments: Sequence[str]) -> bool:
    return any(argument.startswith(options) for argument in arguments)


def _value_of(option: str, arguments: Sequence[str]) -> str:
    """As the engines read it: the last one counts."""
    words = [part for argument in arguments for part in argument.split("=", 1)]
    return ["", *(value for name, value in pairwise(words) if name == option)][-1]


def _described(name: str, environ: Mapping[str, str]) -> Engine:
    command = [name, "info", "--format={{json .}}"]
    finished = process.capture(command, env=environ, timeout=_ANSWER_SECONDS)
    try:
        info = dict(json.loads(finished.stdout))
    except (ValueError, TypeError):
        info = {}
    # With a format, some versions of docker exit with 0 although they reached no daemon.
    errors = "\n".join(info.get("ServerErrors") or ())
    if errors or not info or not finished.ok:
        raise GpubuildError(errors or finished.stderr.strip() or finished.tail, fix="")
    if "host" in info:  # Also where `docker` is another name for podman.
        version = version_in(info.get("version", {}).get("Version", ""))
        return Engine("podman", bool(info["host"]["security"]["rootless"]), version=version)
    security = info.get("SecurityOptions") or ()
    server = [name, "version", "--format={{json .Server.Components}}"]
    parts = process.capture(server, env=environ, timeout=_ANSWER_SECONDS).stdout
    return Engine(
        "docker",
        rootless="name=rootless" in security,
        remaps_users="name=userns" in security,
        serves_docker="Podman Engine" in parts,
        version=version_in(info.get("ServerVersion") or ""),
    )

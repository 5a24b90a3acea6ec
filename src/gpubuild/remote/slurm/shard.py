"""What a Slurm job runs: `python -m gpubuild.remote.slurm.shard REQUEST NUMBER`."""

import os
import sys
from collections.abc import Mapping, MutableMapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.model import Settings
from gpubuild.building.planning.archs import parse_archs
from gpubuild.building.result import Build
from gpubuild.guest.protocol.lane_names import SCRIPTS
from gpubuild.lanes.lanes import Lanes
from gpubuild.lanes.machines import test_environ
from gpubuild.lanes.model import Conditions, Shard
from gpubuild.lanes.provenance import gpu_facts, provenance
from gpubuild.machine import process
from gpubuild.machine.gpus.visibility import mask_entries
from gpubuild.machine.host.model import Host
from gpubuild.remote import containers
from gpubuild.remote.leftovers import end_leftovers
from gpubuild.remote.slurm import commands
from gpubuild.remote.slurm.messages import Account, Handover, Request, ended_in
from gpubuild.sessions.lane_sessions import built_for, describe_run
from gpubuild.sessions.session_settings import settings_for
from gpubuild.sessions.situation import Situation

_MASK = "CUDA_VISIBLE_DEVICES"
_INTERRUPTED = 143
_LANE_FIELDS = ("gpus", "gpu_names", "hid_gpus", "sharded_by_device", "opted_out")


def hand_over(build: Build, settings: Settings, host: Host, environ: Mapping[str, str]) -> Handover:
    for_tests = test_environ(settings, build.environ)
    return Handover(
        str(build.python),
        {name: value for name, value in for_tests.items() if environ.get(name) != value},
        list(map(str, build.library_paths)),
        str(build.archs) if build.archs and build.needs_device_code else "",
        provenance(build, settings, host, environ),
    )


@dataclass(frozen=True)
class _HandedOver:
    handover: Handover
    host: Host
    environ: Mapping[str, str]
    settings: Settings

    @property
    def python(self) -> Path:
        return self.handover.python

    def test_environ(self) -> dict[str, str]:
        return {**self.environ, **self.handover.variables}

    def library_paths(self) -> list[Path]:
        return self.handover.library_paths()


def main(request_file: Path, number: int) -> int:
    request, folder, account = Request.load(request_file), request_file.parent, Account()
    try:
        os.chdir(request.called_from)
        forget_absent_login(os.environ)
        here = Situation(Path(request.root), Path(request.called_from))
        if not containers.is_inside(here.environ):
            commands.require_granted_gpus(here.environ)
            # Nothing but a job runs on this node, to remove the containers of killed ones.
            end_leftovers(here.settings.cache_dir, here.environ)
        settings = settings_for(request.session, here.settings)
        if settings.image:
            return containers.run_inside(
                settings,
                here.worktree.root,
                here.called_from,
                here.environ,
                "gpubuild.remote.slurm.shard",
                [str(request_file), str(number)],
                with_services=request.handover is not None,
            )
        if request.handover is None:
            account.handover = hand_over(here.built(settings), settings, here.host, here.environ)
        else:
            _test(here, request, request_file, number, account)
    except OSError as error:
        account.add_problem(GpubuildError(str(error), fix="check that every node sees that path"))
    except GpubuildError as error:
        account.add_problem(error)
    for problem in account.errors() if request.handover else ():
        console.show_error(problem)
    if not account.lanes and (inside := Account.load(folder, number)).lanes:
        # The tests began in a container, and what is known of them must stay.
        if number not in ended_in(folder):
            return 1  # The container's death is the job's.
        account = replace(inside, problems=[*inside.problems, *account.problems])
    account.save(folder, number, ended=True)
    return 1 if account.problems else 0


def forget_absent_login(environ: MutableMapping[str, str]) -> None:
    """A job inherits the login node's session, whose folder rootless podman would try to make."""
    if not os.path.isdir(environ.get("XDG_RUNTIME_DIR", os.sep)):
        del environ["XDG_RUNTIME_DIR"]
        environ.pop("DBUS_SESSION_BUS_ADDRESS", None)


def _test(here: Situation, request: Request, file: Path, number: int, account: Account) -> None:
    assert request.handover is not None
    if request.session != "test" and (request.session == "test_mock" or here.mock_is_wanted()):
        _fit_mock_to_grant(here)
    here.mask_is_a_grant = True
    handed_over = partial(_HandedOver, request.handover, here.host, here.environ)
    built, machine, mock = built_for(here, request.session, handed_over)
    run = describe_run(here, request.session, request.arguments, built)
    _require_code_for(machine, request.handover)
    account.gpus = gpu_facts(here.host, machine.cards if machine.gpus == "real" else ())
    queue = file.with_suffix(".queue")
    share = Shard(str(number), request.shards, queue, request.done, request.finished)

    def save(lanes: Lanes) -> None:
        for record in lanes.records:
            account.lanes[record.name] = {name: getattr(record, name) for name in _LANE_FIELDS}
            if record.name == SCRIPTS:
                account.scripts = list(map(asdict, record.tests))
        account.wanted, account.finished = lanes.wanted, lanes.finished
        account.save(file.parent, number)

    folders = replace(run.folders, run_name=file.parent.name)
    lanes = Lanes(replace(run, folders=folders, shard=share), machine, mock, save)
    lanes.run_all()
    for trouble in lanes.problems:
        account.add_problem(trouble)


def _fit_mock_to_grant(here: Situation) -> None:
    """The mock stands in for the GPUs granted, also if the node has more than the mock does."""
    entries, mock_gpus = mask_entries(here.environ.get(_MASK, "")), here.settings.mock_gpus
    if not all(isinstance(entry, int) and entry < len(mock_gpus) for entry in entries):
        enough = tuple(islice(cycle(mock_gpus), max(len(entries), len(mock_gpus))))
        here.settings = replace(here.settings, gpu="mock", mock_gpus=enough)
        here.environ[_MASK] = ",".join(map(str, range(len(entries))))


def _require_code_for(machine: Conditions, handover: Handover) -> None:
    built = parse_archs(handover.archs, "the build")
    for card in machine.cards if built and machine.gpus == "real" else ():
        assert built is not None
        major, minor = card.capability
        if not built.serves(card.capability):
            raise GpubuildError(
                f"the build is for {built}, and this job's {card.name} is {major}.{minor}",
                fix=f"add {major}.{minor} to build.archs, or name a type of GPU in slurm.gres",
            )


if __name__ == "__main__":
    try:
        with process.signals_as_interrupts():
            sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)

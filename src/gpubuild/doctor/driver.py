"""What the driver says, in a time that suits `doctor`, and what the tests will then run on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpubuild.building.archs import Arch
from gpubuild.building.checks.finding import Finding, Level, attempt
from gpubuild.building.checks.subject import Subject
from gpubuild.devices import inventory
from gpubuild.devices.inventory import Gpu
from gpubuild.devices.visibility import MASKS
from gpubuild.errors import GpubuildError
from gpubuild.host.gpus import real_gpus
from gpubuild.mock.setup import require_mockable

# Less than a run allows it, since the answer is wanted now.
TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True)
class Driver:
    gpus: Sequence[Gpu] = ()
    error: GpubuildError | None = None


def ask_driver(environ: Mapping[str, str]) -> Driver:
    try:
        if gpus := inventory.visible_gpus(environ, timeout=TIMEOUT_SECONDS):
            inventory.require_cuda_to_start(environ, TIMEOUT_SECONDS)
    except GpubuildError as error:
        return Driver(error=error)
    return Driver(gpus)


def describe_driver(
    driver: Driver, subject: Subject, environ: Mapping[str, str]
) -> tuple[list[str], Sequence[Gpu], list[Finding]]:
    """Lines for people, the GPUs that tests can use, and what is wrong."""
    torch = subject.host.torch
    if torch.hip:
        gpus, findings = attempt(real_gpus, subject.host, environ)
        if gpus is None:
            return (
                ["does not work"],
                (),
                [replace(f, level=subject.level_for_tests) for f in findings],
            )
        return (
            [_named(gpus) or "no GPU"],
            gpus,
            findings + ([] if gpus else _no_gpu(subject, environ)),
        )
    if driver.error:
        level = subject.level_for_tests if torch.cuda else Level.WARNING
        return ["does not work"], (), [Finding.of(driver.error, level)]
    if not driver.gpus:
        return [_without_gpu(subject)], (), _no_gpu(subject, environ)
    if not torch.cuda:
        unused = Finding(
            Level.WARNING,
            f"there is a GPU, but the host's torch {torch.version} is CPU only",
            "to test on it, set `host` to a Python that has a CUDA build of torch",
        )
        return [_named(driver.gpus)], (), [unused]
    newest = " for CUDA up to {}.{}".format(*subject.driver_cuda) if subject.driver_cuda else ""
    return [f"works{newest}, with {_named(driver.gpus)}"], driver.gpus, []


def _named(gpus: Sequence[Gpu]) -> str:
    kinds = Counter(f"{gpu.name} ({Arch(gpu.capability)})" for gpu in gpus)
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items())


def _without_gpu(subject: Subject) -> str:
    settings = subject.settings
    if settings.launcher == "slurm":
        return "no GPU here: tests run in Slurm jobs"
    if not subject.host.torch.cuda:
        return "no GPU, and a CPU-only torch: only the `test` session can run"
    return "no GPU" if settings.gpu == "real" else "no GPU: tests will use mock GPUs"


def _no_gpu(subject: Subject, environ: Mapping[str, str]) -> list[Finding]:
    settings, torch = subject.settings, subject.host.torch
    if settings.launcher == "slurm" or not (torch.cuda or torch.hip):
        return []
    masks = [("mask", f"{name}={value}") for name, value in environ.items() if name in MASKS]
    findings = []
    if torch.cuda and not masks and inventory.has_nvidia_card():
        findings.append(
            Finding(
                Level.WARNING,
                "this machine has an NVIDIA card, but no driver shows it",
                "install NVIDIA's driver; start a container with --gpus, and ask Slurm for a GPU",
            )
        )
    if settings.gpu == "real":
        findings.append(
            Finding(
                Level.WARNING,
                "no GPU is visible and `gpu` is real, as it is by default in CI, so test_gpu fails",
                "use a machine with a GPU; or, to test on mock GPUs, set GPUBUILD_GPU=mock",
                masks,
            )
        )
    else:
        findings += (each.as_warning() for each in attempt(require_mockable, subject.host)[1])
    return findings

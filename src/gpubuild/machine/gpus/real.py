"""The real GPUs that the host's torch can use."""

from collections.abc import Mapping
from functools import cache

from gpubuild.base import console
from gpubuild.machine.gpus.inventory import Gpu, visible_gpus
from gpubuild.machine.gpus.visibility import job_without_choice
from gpubuild.machine.host.model import Host


def real_gpus(host: Host, environ: Mapping[str, str], *, in_order: bool = False) -> tuple[Gpu, ...]:
    if host.torch.hip:
        from gpubuild.machine.gpus.rocm import rocm_gpus

        gpus = rocm_gpus(host.python, environ)
    else:
        gpus = visible_gpus(environ, in_cuda_order=in_order) if host.torch.cuda else ()
    if gpus and (job := job_without_choice(environ)):
        _warn_once_of_no_grant(job, len(gpus))
    return gpus


@cache
def _warn_once_of_no_grant(job: str, count: int) -> None:
    """Not an error: where Slurm does not manage the GPUs, no job has a grant."""
    console.warn(
        f"Slurm granted job {job} no GPU on this machine, so the {count} in reach may be another "
        "job's, and tests will use them all the same",
        fix="ask for GPUs, as in `--gres=gpu:1`; if Slurm does not manage them here, name yours "
        "in CUDA_VISIBLE_DEVICES",
    )

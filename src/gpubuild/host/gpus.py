"""The real GPUs that the host's torch can use."""

from collections.abc import Mapping

from gpubuild.devices.inventory import Gpu, visible_gpus
from gpubuild.host.model import Host


def real_gpus(host: Host, environ: Mapping[str, str], *, in_order: bool = False) -> tuple[Gpu, ...]:
    if host.torch.hip:
        from gpubuild.devices.rocm import rocm_gpus

        return rocm_gpus(host.python, environ)
    return visible_gpus(environ, in_cuda_order=in_order) if host.torch.cuda else ()

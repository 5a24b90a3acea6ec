"""The variables under which ccache and sccache give right objects."""

import os
from collections.abc import Mapping

from gpubuild.base import cache
from gpubuild.guest.compiles.options import Options
from gpubuild.guest.compiles.units import compiler_variables


def can_serve(compiler_cache: str | None, *, nvcc: bool) -> bool:
    """sccache may judge an nvcc job by `nvcc -E`, which leaves out the host's half of the code."""
    return compiler_cache is not None and (not nvcc or is_ccache(compiler_cache))


def without_cache(command: list[str]) -> list[str]:
    """As from CC="ccache gcc". The launcher adds the cache itself, with what makes it safe."""
    return command[1:] if os.path.basename(command[0]) in ("ccache", "sccache") else command


def is_ccache(compiler_cache: str) -> bool:
    return os.path.basename(compiler_cache) == "ccache"


def with_safe_mode(environ: Mapping[str, str], options: Options, *, nvcc: bool) -> dict[str, str]:
    modes = ("CCACHE_DIRECT", "CCACHE_NODIRECT", "CCACHE_DEPEND", "CCACHE_NODEPEND")
    plain = {name: value for name, value in environ.items() if name not in modes}
    # Neither cache looks at NVCC_APPEND_FLAGS, or behind a wrapper script.
    salt = [options.compilers, compiler_variables(environ)]
    if nvcc:
        # ccache must go by the depfile, not `nvcc -E`. It would then overlook a new header that
        # hides an old one, so the headers' names are part of the key.
        salt.append(options.header_names)
        plain |= {"CCACHE_DIRECT": "1", "CCACHE_DEPEND": "1"}
    else:
        plain |= {"CCACHE_NODIRECT": "1", "CCACHE_NODEPEND": "1"}
    key = cache.digest(salt)
    return plain | {
        "CCACHE_NAMESPACE": key,
        "SCCACHE_C_CUSTOM_CACHE_BUSTER": key,
        "SCCACHE_DIRECT": "false",
    }

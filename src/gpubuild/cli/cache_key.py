"""Keys under which a CI system can keep the cache. Finding them needs no torch and no build.

They only make a hit likely. What is taken from the cache is still checked by its content.
"""

import os
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gpubuild.base import cache
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.loading import load_settings
from gpubuild.machine import process


def cache_keys(root: Path, environ: Mapping[str, str]) -> dict[str, str]:
    settings = load_settings(root, environ)
    machine = [platform.machine(), platform.libc_ver(), sys.base_prefix, sys.version]
    host = cache.digest(machine, settings.host, settings.matrix or settings.torch, settings.image)
    project = os.path.relpath(settings.project, environ.get("GITHUB_WORKSPACE") or root)
    build = cache.digest(host, project, settings.archs, settings.gpu, settings.mock_gpus)
    return {
        "cache-key": f"gpubuild-build-{build}-{_sources(root, environ)}",
        "cache-prefix": f"gpubuild-build-{build}-",
        "host-key": f"gpubuild-host-{host}",
        "cache-dir": str(settings.cache_dir),
    }


def _sources(root: Path, environ: Mapping[str, str]) -> str:
    """The commit's files, which unlike the worktree's are the same before and after a build."""
    with suppress(GpubuildError):
        tree = process.capture(["git", "rev-parse", "HEAD^{tree}"], env=environ, cwd=root)
        if tree.ok:
            return tree.stdout.strip()
    return environ.get("GITHUB_SHA") or "no-commit"

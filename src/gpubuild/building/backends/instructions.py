"""What the hooks in the backend are told."""

import os
import tempfile
from pathlib import Path

import pyproject_hooks

from gpubuild.base.settings.model import Settings
from gpubuild.building.planning.plan import Plan
from gpubuild.guest.backend.protocol import Instructions
from gpubuild.machine.gpus.targets import Capability
from gpubuild.mock.profiles import PROFILES


def instructions_for(settings: Settings, plan: Plan, reports: Path) -> Instructions:
    worktree, host = plan.workspace.worktree, plan.workspace.host
    toolchain, cuda = plan.toolchain, plan.toolchain.cuda
    others = [worktree.folder, worktree.root / ".git", settings.cache_dir, reports]
    others += [host.prefix, *host.site_dirs, host.torch.folder]
    others += [Path(tempfile.gettempdir()), Path(__file__).parents[2]]
    others += [Path(module.__file__ or "").parent for module in (os, pyproject_hooks)]
    pretend = not plan.cards and settings.cuda is not False
    return Instructions(
        worktree=str(worktree.root),
        not_sources=[str(f) for f in others if not plan.project.folder.is_relative_to(f)],
        objects=str(plan.workspace.objects),
        reports=str(reports),
        jobs=toolchain.jobs if settings.shortcuts else 1,  # With one, no compile is put off.
        has_cargo=toolchain.cargo_version is not None,
        pretend_gpu=_gpu_properties(cuda.archs.archs[-1].capability) if cuda and pretend else None,
    )


def _gpu_properties(capability: Capability) -> dict[str, int | str]:
    """What torch would report, going by the mock profile that is nearest."""
    older = [profile for profile in PROFILES if profile.capability <= capability]
    profile = max(older, key=lambda profile: profile.capability, default=PROFILES[0])
    limits = profile.limits
    return {
        "name": profile.product_name,
        "major": capability[0],
        "minor": capability[1],
        "total_memory": profile.memory_bytes,
        "multi_processor_count": profile.multiprocessors,
        "warp_size": 32,
        "max_threads_per_block": limits.threads_per_block,
        "max_threads_per_multi_processor": limits.threads_per_multiprocessor,
        "shared_memory_per_block": limits.shared_per_block,
        "shared_memory_per_block_optin": limits.shared_per_block_optin,
        "shared_memory_per_multiprocessor": limits.shared_per_multiprocessor,
    }

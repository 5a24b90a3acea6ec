"""Puts a session's processes on the mock, as the settings and the caller's mask ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.model import Settings
from gpubuild.guest.mock.variables import KERNEL_LINKS, WORKTREE
from gpubuild.machine.host.model import Host
from gpubuild.machine.toolchain.compilers import cxx_command
from gpubuild.machine.toolchain.toolkit import find_toolkit
from gpubuild.mock.checks import Checks, read_suppressions
from gpubuild.mock.environment import mock_environ, require_mockable
from gpubuild.mock.profiles import profiles_named
from gpubuild.mock.ptx.kernel_cache import KernelLibraries
from gpubuild.mock.selection import visible_among

_MASK = "CUDA_VISIBLE_DEVICES"


def checks_for(settings: Settings, project_paths: Sequence[Path], *, strict: bool) -> Checks:
    suppressions = read_suppressions(settings.mock_suppress)
    return Checks(strict, suppressions, settings.mock_timeout, project_paths)


@dataclass(frozen=True)
class Mocking:
    settings: Settings
    host: Host
    worktree: Path
    caller_environ: Mapping[str, str]
    strict: bool = False
    beside_real_gpus: bool = False
    """The caller's mask is then meant for those."""

    def require_possible(self) -> None:
        """Fail now, and not after a long build."""
        require_mockable(self.host)
        self.checks(())

    def require_visible_gpus(self) -> None:
        if not self.visible_gpus:
            raise GpubuildError(
                f"{_MASK}={self._mask!r} leaves none of the {len(self._installed)} mock GPUs",
                fix=f"unset {_MASK}, or give it indices below {len(self._installed)}",
            )

    @property
    def visible_gpus(self) -> tuple[str, ...]:
        return visible_among(self._installed, self._mask)

    def checks(self, project_paths: Sequence[Path]) -> Checks:
        return checks_for(self.settings, project_paths, strict=self.strict)

    def environ(
        self, environ: Mapping[str, str], project_paths: Sequence[Path] = ()
    ) -> dict[str, str]:
        self.require_possible()
        settings = self.settings
        for_toolkit = {**self.caller_environ, **settings.build_env}
        mocked = mock_environ(
            {name: v for name, v in environ.items() if name != _MASK or self._mask is not None},
            host=self.host,
            toolkit=find_toolkit(self.host, settings.cache_dir, for_toolkit),
            profiles=profiles_named(self._installed),
            cache_dir=settings.cache_dir,
        )
        kernels = KernelLibraries(settings.cache_dir, cxx_command(environ))
        places = {WORKTREE: str(self.worktree), KERNEL_LINKS: str(kernels.links_folder())}
        return mocked | self.checks(project_paths).variables() | places

    @property
    def _installed(self) -> tuple[str, ...]:
        gpus = self.settings.mock_gpus
        return gpus * 2 if self.strict and len(gpus) == 1 else gpus  # A guard needs a second.

    @property
    def _mask(self) -> str | None:
        mask = self.caller_environ.get(_MASK)
        # With `auto`, a mask that hides every GPU is how the mock came to be chosen.
        hid_real_ones = self.settings.gpu != "mock" and not visible_among(self._installed, mask)
        return None if self.beside_real_gpus or hid_real_ones else mask

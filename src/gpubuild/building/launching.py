"""Setting up the compiler launcher for a build."""

import shutil

from gpubuild import cache
from gpubuild.building.compiler.launcher import write_launcher
from gpubuild.building.compiler.options import LAUNCHER, Options
from gpubuild.building.compiler.units import compiler_variables
from gpubuild.building.plan import Plan
from gpubuild.config import in_ci


def launcher_variables(plan: Plan, *, editing: bool) -> dict[str, str]:
    settings, toolchain, environ = plan.settings, plan.toolchain, plan.toolchain.environ
    write_launcher(plan.overlay.tools)
    compilers = cache.digest(
        toolchain.cxx_version, toolchain.cuda and toolchain.cuda.toolkit.version
    )
    options = Options(
        worktree=str(plan.worktree.root),
        objects=str(plan.objects),
        cache_dir=str(settings.cache_dir),
        cache_bytes=settings.cache_bytes,
        compilers=compilers,
        jobs=toolchain.jobs,
        compiler_cache=_compiler_cache(plan),
        relocate=settings.cache_bytes > 0,
        shortcuts=settings.shortcuts and not in_ci(environ),
        editing=editing,
    )
    return {
        **options.variables(),
        **{f"CMAKE_{language}_COMPILER_LAUNCHER": LAUNCHER for language in ("C", "CXX", "CUDA")},
        "TORCH_NO_COMPILER_WRAPPER": "1",
        # Meson finds ccache by itself, and does not go through the launcher.
        "CCACHE_NAMESPACE": cache.digest(compilers, compiler_variables(environ)),
        "CCACHE_NODIRECT": "1",
    }


def _compiler_cache(plan: Plan) -> str | None:
    environ = plan.toolchain.environ
    if environ.get("TORCH_NO_COMPILER_WRAPPER") or plan.host.torch.hip:  # Neither suits hipcc.
        return None
    found = (shutil.which(name, path=environ["PATH"]) for name in ("ccache", "sccache"))
    return next(filter(None, found), None)

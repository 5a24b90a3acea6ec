"""An arch, a C++ standard or a host compiler that the tools will not take."""

import re

from gpubuild.building.checks.torch_internals import standard_needed_by
from gpubuild.building.compiler.nvcc import gencodes
from gpubuild.building.diagnosis.model import Explanation, FailedBuild
from gpubuild.building.diagnosis.origins import lines_with, origins, variables_with
from gpubuild.building.planning.toolchain import Cuda
from gpubuild.machine.toolchain.cxx import first_release_with, how_to_get_gcc, standards_before

_REJECTED = re.compile(
    r"^(?:nvcc|ptxas) fatal *: (?:Unsupported gpu architecture|Value) '(?:sm|compute)_(\d+[af]?)'"
    r"|^ValueError: Unknown CUDA arch \((\d+\.\d[af]?)",
    re.MULTILINE,
)
_NEEDS_STANDARD = re.compile(r"error:? \"?(?:You need )?C\+\+(\d\d) (?:or later|to compile)")


def rejected_arch(failure: FailedBuild) -> Explanation | None:
    project, environ = failure.plan.project, failure.plan.users_environ
    cuda = failure.plan.toolchain.cuda
    # CMake quotes nvcc, indented, when its own test of the compiler fails.
    quoted = failure.output if failure.headline.startswith("CMake Error") else failure.headline
    said = _REJECTED.search(re.sub(r"(?m)^ +", "", quoted))
    if said is None:
        return None
    target = (said[1] or said[2]).replace(".", "")
    number = int(target.rstrip("af"))
    dotted = f"{number // 10}.{target[len(str(number)) - 1 :]}"
    nvcc = f"nvcc {cuda.toolkit.version}" if cuda else "this nvcc"
    tool = nvcc if said[1] else f"torch {failure.torch.version}"
    if cuda and target in (f"{arch.number}{arch.variant}" for arch in cuda.archs.archs):
        return Explanation(
            f"{tool} does not know {dotted}, which is in gpubuild's list",
            f"set `build.archs` to archs that it knows, such as an older one with +PTX; "
            f"or use a newer {'CUDA toolkit' if said[1] else 'torch'}",
            [("archs", f"{cuda.archs} (from {cuda.archs.origin})")],
        )
    named = rf"(sm|compute)_{target}\b"
    bare = rf"(?<![\w.])({target}|{re.escape(dotted)})(?![\w.])"
    places = origins(project, environ, named)
    places = places or lines_with(project, rf"(?i)(arch|gencode|capabilit|sm_|compute_).*{bare}")
    places = places or lines_with(project, bare)
    fixes = [f"remove {dotted} from there" if places else f"remove {dotted} from its nvcc flags"]
    if cuda and project.tool != "meson" and _setting_would_drop(cuda, failure.output, target):
        fixes.append(f'or set build.archs = ["{cuda.archs}"], which leaves out the other -gencodes')
    known = cuda.toolkit.architectures if cuda and said[1] else ()
    if known and number not in known:
        fixes.append(f"or use {'a newer' if number > max(known) else 'an older'} CUDA toolkit")
    source = "a variable adds" if variables_with(environ, named) else "the project hard-codes"
    return Explanation(
        f"{source} {dotted}, which {tool} does not know: "
        "setting TORCH_CUDA_ARCH_LIST will not help",
        "\n".join(fixes),
        places,
    )


def _setting_would_drop(cuda: Cuda, output: str, target: str) -> bool:
    named = re.compile(rf"_{target}\b")
    commands = [line for line in output.splitlines() if "code=" in line and named.search(line)]
    cards = [arch.number for arch in cuda.archs.archs]
    kept = (
        gencodes.adapted(re.sub("['\"]", "", line).split(), only_for=cards, ptx_for=())
        for line in commands
    )
    return bool(commands) and not any(named.search(" ".join(words)) for words in kept)


def old_standard(failure: FailedBuild) -> Explanation | None:
    said = _NEEDS_STANDARD.search(failure.headline)
    if said is None:
        return None
    plan, needed = failure.plan, int(said[1])
    older = "|".join(standards_before(needed))
    is_torch = re.search(r"ATen|PyTorch", failure.headline)
    who = f"torch {failure.torch.version}" if is_torch else "that header"
    asking = rf"((c|gnu)\+\+|_STANDARD\W+|_std_)({older})\b"
    if places := origins(plan.project, plan.users_environ, asking):
        return Explanation(
            f"{who} needs C++{needed}, and the build asks for an older standard",
            f"make it {needed} there; torch's BuildExtension sets the right -std if none is given",
            places,
        )
    return Explanation(
        f"{who} needs C++{needed}, and the compiler was not in that mode",
        f"compile with -std=c++{needed}, by a compiler that has it",
        [("compiler", plan.toolchain.cxx_version)],
    )


def new_host_compiler(failure: FailedBuild) -> Explanation | None:
    words = r"error: (?:#error )?-- unsupported GNU version! gcc versions later than (\d+)"
    quoted = failure.output if failure.headline.startswith("CMake Error") else failure.headline
    said = re.search(words, quoted)
    if said is None:
        return None
    toolchain, newest = failure.plan.toolchain, int(said[1])
    oldest = first_release_with(standard_needed_by(failure.torch.folder) or 17, "gcc")
    fix = how_to_get_gcc(toolchain.environ, oldest=oldest, newest=newest)
    nvcc = f"nvcc {toolchain.cuda.toolkit.version}" if toolchain.cuda else "this nvcc"
    return Explanation(
        f"{nvcc} works with gcc up to {newest}, and was given a newer one",
        fix,
        # The rest of the message advises a flag that can make wrong code.
        cause=f"{said[0]} are not supported",
    )

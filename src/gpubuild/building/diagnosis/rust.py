"""What stops cargo, other than an error in the code."""

import re
from pathlib import Path

from gpubuild.building.diagnosis.model import Explanation, FailedBuild, Row
from gpubuild.building.sources.project import Project
from gpubuild.machine.toolchain.compilers import GETTING_LIBCLANG

_LIBCLANG_FOLDERS = ("lib", "lib/python*/site-packages/clang/native")
_PINS = ("rust-toolchain", "rust-toolchain.toml")
_TOO_OLD = re.compile(
    r"rustc \S+ is not supported by|requires rustc \S+ or newer"
    r"|feature `edition\d+` is required|lock file version `?\d+`? (requires|was found)"
)
_FETCHING = re.compile(r"error: (failed to (get|download|fetch|load source|query)|download of) ")
_NETWORK = re.compile(
    r"Could(n't| not) (resolve|connect)|[Ff]ailed to (connect|resolve)|Timeout was reached"
    r"|SSL|network failure|--offline was specified|got (40[137]|5\d\d)\b"
)


def wrong_torch(failure: FailedBuild) -> Explanation | None:
    words = r"^ *(?:Error: )?(this tch version expects PyTorch ([^\s,]+), got ([^\s,]+))"
    # What follows in that message advises turning the check off, which ends in a crash.
    said = re.search(words, failure.output, re.MULTILINE)
    if said is None:
        return None
    plan, (wanted, found) = failure.plan, said.group(2, 3)
    torch, libtorch = failure.torch, plan.users_environ.get("LIBTORCH")
    evidence = _locked(plan.project, "torch-sys")
    evidence.append(("host", f"torch {torch.version} in {torch.folder}"))
    is_elsewhere = libtorch and Path(libtorch).resolve() != torch.folder.resolve()
    if is_elsewhere:
        evidence.append(("LIBTORCH", f"{libtorch}, which is not the host's torch"))
    release = torch.version.partition("+")[0]
    fixes = []
    if found != release:
        fixes.append(
            "unset LIBTORCH" if is_elsewhere else "remove what leads cargo to that other torch"
        )
    if wanted != release:
        fixes.append(
            f"use a host with torch {wanted} (the `host` setting), "
            f"or the release of tch that is made for torch {release}"
        )
    return Explanation(
        f"each release of tch works with one torch: this one wants {wanted}, and found {found}",
        "; and ".join(fixes),
        evidence,
        cause=said[1],
    )


def no_libclang(failure: FailedBuild) -> Explanation | None:
    words = r"^ *(thread .* panicked at ')?(Unable to find libclang.*)"
    said = re.search(words, failure.output, re.MULTILINE)
    if said is None:
        return None
    plan = failure.plan
    given = plan.users_environ.get("LIBCLANG_PATH")
    present = (
        file.parent
        for prefix in (plan.workspace.host.prefix, plan.workspace.overlay.folder)
        for folder in _LIBCLANG_FOLDERS
        for file in sorted(prefix.glob(f"{folder}/libclang.so*"))
    )
    if folder := next((folder for folder in present if str(folder) != given), None):
        fix = f"set LIBCLANG_PATH={folder}"
    else:
        fix = GETTING_LIBCLANG
    return Explanation(
        "a crate runs bindgen, which needs libclang to read C headers",
        fix,
        [*_locked(plan.project, "bindgen"), *([("LIBCLANG_PATH", given)] if given else [])],
        cause=said[2],
    )


def wrong_toolchain(failure: FailedBuild) -> Explanation | None:
    if not failure.headline.startswith("error: "):
        return None
    project = failure.plan.project
    pins = [("pinned in", name) for name in project.files if Path(name).name in _PINS]
    absent = re.search(r"toolchain '([^']+)'.* is not installed", failure.headline)
    if absent := absent or re.search(r"download .*/channel-rust-(.+?)\.toml", failure.headline):
        return Explanation(
            f"the project asks for the Rust toolchain {absent[1]}, which rustup does not have",
            f"run `rustup toolchain install {absent[1]}`, which needs the network but no root",
            pins,
        )
    if _TOO_OLD.search(failure.cause):
        return Explanation(
            f"{failure.plan.toolchain.cargo_version or 'this Rust'} is too old for these crates",
            "pin a newer Rust" if pins else "run `rustup update`, or get rustup: https://rustup.rs",
            pins,
        )
    return None


def no_registry(failure: FailedBuild) -> Explanation | None:
    if not (_FETCHING.match(failure.headline) and _NETWORK.search(failure.cause)):
        return None
    return Explanation(
        "cargo needs a crate that it has not downloaded, and cannot reach its source",
        "check the network, the proxy and the mirror in .cargo/config.toml; or run `cargo fetch` "
        "where there is a network, with this CARGO_HOME, and set CARGO_NET_OFFLINE=true here",
    )


def _locked(project: Project, crate: str) -> list[Row]:
    entry = re.compile(rf'^name = "{crate}"\nversion = "(.+)"', re.MULTILINE)
    locks = (name for name in project.files if name.endswith("Cargo.lock"))
    return [
        ("crate", f"{crate} {version}, in {name}")
        for name in locks
        if (project.folder / name).is_file()
        for version in entry.findall((project.folder / name).read_text(errors="replace"))
    ]

"""A real podman with a store of its own, and an image made with no network."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from support.repos import plain_environ

IMAGE = "localhost/gpubuild-test:1"
LIMITS = [
    "--network=none",
    "--memory=2g",
    "--ulimit=nofile=4096:4096",
    "--ulimit=nproc=4096:4096",
]
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/sbin", "/etc/alternatives", "/etc/ld.so.cache")


class Podman:
    """Whatever has `variables` in its environment uses this podman. IMAGE holds only busybox."""

    def __init__(self, folder, missing_tool):
        for tool in ("podman", "runc", "catatonit", "busybox"):
            if not shutil.which(tool):
                missing_tool(f"no {tool}")
        engine, storage = folder / "containers.conf", folder / "storage.conf"
        engine.write_text('[engine]\nruntime = "runc"\n')
        storage.write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/s"\nrunroot = "{folder}/r"\n'
        )
        self.folder = folder
        self.variables = {
            "CONTAINERS_CONF": str(engine),
            "CONTAINERS_STORAGE_CONF": str(storage),
            "DOCKER_HOST": f"unix://{folder}/api",  # Never the machine's own daemon.
        }
        with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
            image.add(shutil.which("busybox"), "busybox")
        self("import", folder / "image.tar", IMAGE)

    def __call__(self, *arguments):
        env = plain_environ() | self.variables
        result = subprocess.run(["podman", *arguments], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def python_image(self, host, *folders, name="python"):
        """The GPUBUILD_* variables, and this podman's, that build and test in a new image.

        The image is nearly empty. It borrows, read-only, the system's programs, the env of the
        Python `host`, the env of these tests, and `folders`. /etc/image holds its name.
        """
        env, image = Path(host).parents[1], f"localhost/gpubuild-{name}:1"
        borrowed = [env, Path(host).resolve().parents[1], sys.prefix, sys.base_prefix, *folders]
        with tarfile.open(self.folder / f"{name}.tar", "w") as archive:
            for system in map(Path, _SYSTEM):
                if system.is_symlink():
                    archive.add(system)
                elif system.exists():
                    borrowed.append(system)
            tmp, note = tarfile.TarInfo("tmp"), tarfile.TarInfo("etc/image")
            tmp.type, tmp.mode, note.size = tarfile.DIRTYPE, 0o1777, len(name)
            archive.addfile(tmp)
            archive.addfile(note, io.BytesIO(name.encode()))
        path = f"--change=ENV PATH={env}/bin:{os.defpath}"
        self("import", path, "--change=ENTRYPOINT /bin/false", self.folder / f"{name}.tar", image)
        binds = [f"--volume={each}:{each}:ro" for each in dict.fromkeys(map(str, borrowed))]
        return self.variables | {
            "GPUBUILD_CONTAINER_IMAGE": image,
            "GPUBUILD_CONTAINER_ENGINE": "podman",
            "GPUBUILD_CONTAINER_ARGS": json.dumps([*LIMITS, *binds]),
            "GPUBUILD_HOST": "",
        }

    def containers(self):
        return self("ps", "--all", "--format={{.Names}}").split()

    def remove_all(self):
        for name in self.containers():
            self("rm", "--force", "--time=0", name)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)

"""A real podman with a store of its own, and an image made with no network."""

import shutil
import subprocess
import tarfile

from support.repos import plain_environ

IMAGE = "localhost/gpubuild-test:1"
LIMITS = [
    "--network=none",
    "--memory=2g",
    "--ulimit=nofile=4096:4096",
    "--ulimit=nproc=4096:4096",
]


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
        self.variables = {"CONTAINERS_CONF": str(engine), "CONTAINERS_STORAGE_CONF": str(storage)}
        with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
            image.add(shutil.which("busybox"), "busybox")
        self("import", folder / "image.tar", IMAGE)

    def __call__(self, *arguments):
        env = plain_environ() | self.variables
        result = subprocess.run(["podman", *arguments], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def containers(self):
        return self("ps", "--all", "--format={{.Names}}").split()

    def remove_all(self):
        for name in self.containers():
            self("rm", "--force", "--time=0", name)

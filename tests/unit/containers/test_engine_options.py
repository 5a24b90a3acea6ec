"""What docker and Compose make of gpubuild's options, asked of their real clients."""

import json
import os
import shutil
import socketserver
import subprocess
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from gpubuild.config import load_settings
from gpubuild.devices import rocm
from gpubuild.errors import GpubuildError
from gpubuild.launch.containers import amd, compose
from gpubuild.launch.containers.engine import Engine, find_engine
from gpubuild.launch.containers.gpus import Allotment
from gpubuild.launch.containers.image import Image
from support.repos import plain_environ

DOCKER, PODMAN = Engine("docker", rootless=False), Engine("podman", rootless=True)
TWO = Allotment(nvidia=("GPU-aaaa", "GPU-bbbb"))


@pytest.fixture
def no_daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("d")
    return plain_environ() | {"DOCKER_HOST": f"unix://{folder}/api", "DOCKER_CONFIG": str(folder)}


@pytest.fixture
def docker(no_daemon, missing_tool):
    return no_daemon if shutil.which("docker") else missing_tool("no docker client")


@pytest.fixture
def daemon(docker):
    """A stand-in that refuses all but `info`. Gives the requests' bodies, by method and path."""
    requests = {"security": ["name=rootless"]}

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path = self.path.partition("?")[0].rpartition("/")[2]
            requests[self.command, path] = self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(200 if path in ("_ping", "info") else 500)
            self.send_header("Api-Version", "1.47")
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(json.dumps({"SecurityOptions": requests["security"]}).encode())

        do_HEAD = do_GET = do_POST = do_DELETE = answer

        def log_message(self, *_):
            pass

    with socketserver.UnixStreamServer(docker["DOCKER_HOST"][len("unix://") :], Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield requests
        server.shutdown()


def test_docker_asks_its_daemon_for_both_gpus_by_uuid(docker, daemon, tmp_path):
    settings = load_settings(tmp_path, {"GPUBUILD_CACHE_DIR": str(tmp_path)})
    image = Image(DOCKER, "ab" * 32, settings, docker)

    with image.command(TWO.options(DOCKER), "python", ["-V"]) as command:
        subprocess.run(command, env=docker, capture_output=True)

    created = json.loads(daemon["POST", "create"])
    (request,) = created["HostConfig"]["DeviceRequests"]
    assert (request["DeviceIDs"], request["Count"]) == (["GPU-aaaa", "GPU-bbbb"], 0)
    assert created["HostConfig"]["ShmSize"] == 8 * 2**30
    assert created["HostConfig"]["Init"]
    assert created["User"] == f"{os.getuid()}:{os.getgid()}"
    assert (created["Entrypoint"], created["Cmd"]) == (["python"], ["-V"])
    assert ("DELETE", created["Labels"]["gpubuild.run"]) in daemon


def test_a_rootless_docker_is_recognised(docker, daemon):
    assert find_engine("docker", docker).as_caller([], {}) == ["--user=0:0"]


def test_a_docker_that_remaps_users_is_told_not_to(docker, daemon):
    daemon["security"] = ["name=seccomp,profile=builtin", "name=userns"]
    assert "--userns=host" in find_engine("docker", docker).as_caller([], {})


@pytest.mark.parametrize(
    ("arguments", "environ"),
    [
        (["--userns=keep-id"], {}),
        (["--userns", "keep-id:uid=5"], {}),
        ([], {"PODMAN_USERNS": "keep-id"}),
    ],
)
def test_root_is_not_the_caller_under_keep_id(arguments, environ):
    assert PODMAN.as_caller(arguments, environ) == []
    assert PODMAN.as_caller([*arguments, "--userns=host"], environ) == ["--user=0:0"]


def test_a_client_with_no_daemon_is_no_engine(docker):
    with pytest.raises(GpubuildError, match="no container engine works") as raised:
        find_engine("docker", docker)
    assert docker["DOCKER_HOST"] in str(raised.value)


@pytest.fixture
def composed(no_daemon, tmp_path, missing_tool):
    """The services of a project, as Compose sees them with gpubuild's override."""
    if not shutil.which("docker-compose"):
        missing_tool("no docker-compose")
    file, override = tmp_path / "compose.yaml", tmp_path / "override.yaml"
    devices = [{"driver": "nvidia", "device_ids": ["${MASK}"], "capabilities": ["gpu"]}]
    services = {
        "masked": {"image": "x", "deploy": {"resources": {"reservations": {"devices": devices}}}},
        "greedy": {"image": "x", "gpus": "all", "devices": ["/dev/fuse", "/dev/dri"]},
        "plain": {"image": "x"},
    }
    file.write_text(json.dumps({"services": services}))
    command, env = ["docker-compose", "-p", "p", f"--file={file}"], no_daemon | {"MASK": "2,3"}

    def with_override(engine, gpus):
        compose.write_override(override, compose.read_project(command, env), "p", engine, gpus)
        return compose.read_project([*command, f"--file={override}"], env)["services"]

    return with_override


def reserved(service):
    devices = service.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices")
    return [device["device_ids"] for device in devices or ()]


def sources(service):
    return [device["source"] for device in service.get("devices", ())]


def test_composes_containers_that_ask_for_gpus_get_those_allotted(composed):
    services = composed(DOCKER, TWO)

    assert reserved(services["masked"]) == reserved(services["greedy"]) == [list(TWO.nvidia)]
    assert "gpus" not in services["greedy"]
    assert sources(services["greedy"]) == ["/dev/fuse"]
    assert reserved(services["plain"]) == []
    assert services["plain"]["environment"] == {"NVIDIA_VISIBLE_DEVICES": "void"}
    assert not any(map(reserved, composed(DOCKER, Allotment()).values()))
    masked = composed(PODMAN, TWO)["masked"]
    assert sources(masked) == ["nvidia.com/gpu=GPU-aaaa", "nvidia.com/gpu=GPU-bbbb"]


@pytest.fixture
def amd_machine(tmp_path, monkeypatch):
    """A CPU, and four GPUs of which the second is another job's."""
    for node in range(5):
        (tmp_path / str(node)).mkdir()
        facts = f"simd_count {node}\ndrm_render_minor {127 + node}\nunique_id {node}\n"
        (tmp_path / str(node) / "properties").write_text(facts)
    for name in ("kfd", "renderD128", "renderD130", "renderD131"):
        (tmp_path / name).touch()
    monkeypatch.setattr(rocm, "KFD_NODES", tmp_path)
    monkeypatch.setattr(rocm, "KFD_DEVICE", tmp_path / "kfd")
    monkeypatch.setattr(amd, "RENDER_DEVICES", tmp_path)


@pytest.mark.parametrize(
    ("masks", "nodes"),
    [
        ({}, [1, 3, 4]),
        ({"ROCR": "2,0"}, [4, 1]),
        ({"ROCR": "2,0", "HIP": "1"}, [1]),
        ({"ROCR": "GPU-0000000000000003"}, [3]),
        ({"CUDA": "1"}, [3]),
        ({"CUDA": ""}, []),
        ({"HIP": "-1"}, []),
    ],
)
def test_amds_masks(amd_machine, masks, nodes):
    environ = {f"{name}_VISIBLE_DEVICES": mask for name, mask in masks.items()}

    assert [gpu.node for gpu in amd.allotted_gpus(environ)] == nodes


def test_a_slurm_job_passes_on_only_its_amd_gpu(amd_machine, tmp_path):
    grant = {"SLURM_JOB_ID": "1", "ROCR_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}

    assert set(Allotment(amd=tuple(amd.allotted_gpus(grant))).options(DOCKER)) == {
        f"--device={tmp_path}/kfd",
        f"--device={tmp_path}/renderD130",
        f"--group-add={(tmp_path / 'kfd').stat().st_gid}",
        "--env=NVIDIA_VISIBLE_DEVICES=void",
        "--env=ROCR_VISIBLE_DEVICES=GPU-0000000000000003",
        "--env=HIP_VISIBLE_DEVICES=0",
        "--env=CUDA_VISIBLE_DEVICES=0",
    }


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("CONTAINER_ENV", "A,TOKEN=s3cret", "number 2, that is not a variable's name"),
        ("CONTAINER_IMAGE", "--privileged", "the name of an image"),
        ("SERVICES", "{ a = { compose = 'c', image = 'i', ready = 1 } }", "has both"),
        ("SERVICES", "{ a = { command = 'c', args = '-x', ready = 1 } }", "only for an `image`"),
    ],
)
def test_mistakes_in_the_settings(tmp_path, name, value, complaint):
    with pytest.raises(GpubuildError, match=complaint) as raised:
        load_settings(tmp_path, {f"GPUBUILD_{name}": value})
    assert "s3cret" not in str(raised.value)

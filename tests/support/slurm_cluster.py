"""A real Slurm of two nodes, with two stand-in GPUs each.

Slurm listens on every address, so each cluster has a network namespace with only loopback. This
file is also the keeper: the process that holds the namespace, adopts all that Slurm starts, and
ends it when its input closes. That happens however the tests end.
"""

import ctypes
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

NODES = {"n1": 16821, "n2": 16822}
SHORT_PARTITION, SHORT_MINUTES = "short", 5
_TOOLS = "unshare nsenter ip mungekey munged slurmctld slurmd sbatch scancel sinfo squeue".split()  # noqa: SIM905
_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
_START_SECONDS = 60
_PR_SET_CHILD_SUBREAPER = 36


def why_unavailable():
    if os.geteuid() != 0:
        return "the test cluster needs root"
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=_PATH)]:
        return f"no {', '.join(missing)} (install slurm-wlm, munge and iproute2)"
    trial = subprocess.run(["unshare", "--net", "true"], capture_output=True, text=True)
    return f"no network namespaces: {trial.stderr.strip()}" if trial.returncode else None


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.environ = {"SLURM_CONF": str(self.folder / "slurm.conf")}

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self._keeper = subprocess.Popen(
            ["unshare", "--net", sys.executable, __file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": _PATH, **self.environ},
            start_new_session=True,
        )
        self.prefix = ["nsenter", f"--net=/proc/{self._keeper.pid}/ns/net", "--"]
        try:
            if not self._keeper.stdout.readline():
                raise RuntimeError(f"Slurm did not start: see the logs in {self.folder}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._keeper.communicate()

    def run(self, *command):
        done = subprocess.run(
            [*self.prefix, *map(str, command)],
            env=os.environ | self.environ,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{command} ended with {done.returncode}: {done.stderr}")
        return done.stdout

    def active_jobs(self):
        """(id, name, state) of each job that has not ended. An array's ids look like 7_0."""
        lines = self.run("squeue", "--noheader", "--array", "--format=%i %T %j").splitlines()
        return [(job, name, state) for job, state, name in (line.split(" ", 2) for line in lines)]

    def pids_of(self, job_id):
        """The live processes of a job, of an array's task (7_0), or of a whole array (7)."""
        return [pid for pid in _descendants(self._keeper.pid) if str(job_id) in _job_ids(pid)]


def _job_ids(pid):
    try:
        entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    except OSError:
        return []
    environ = dict(entry.partition("=")[::2] for entry in entries)
    array, task = environ.get("SLURM_ARRAY_JOB_ID"), environ.get("SLURM_ARRAY_TASK_ID")
    return [environ.get("SLURM_JOB_ID"), *([array, f"{array}_{task}"] if array else [])]


def _descendants(ancestor):
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(pid))
    found = list(children[ancestor])
    for pid in found:
        found.extend(children[pid])
    return found


def _configure(folder, munge_socket):
    host = socket.gethostname().partition(".")[0]
    (folder / "state").mkdir()
    nodes, gpus = [], []
    for node, port in NODES.items():
        (folder / node).mkdir()
        for gpu in (0, 1):
            os.mknod(folder / f"{node}-gpu{gpu}", stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)
        gpus.append(f"NodeName={node} Name=gpu File={folder}/{node}-gpu[0-1]\n")
        nodes.append(
            f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=4 Gres=gpu:2"
        )
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": 16817,
        "SlurmUser": "root",
        "AuthInfo": f"socket={munge_socket}",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "%n",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "%n.pid",
        "SlurmctldLogFile": folder / "controller.log",
        "SlurmdLogFile": folder / "%n.log",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "MailProg": shutil.which("true"),
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,sched_min_interval=0",
        "ReturnToService": 2,
        "KillWait": 2,
        "GresTypes": "gpu",
    }
    lines = [
        *(f"{key}={value}" for key, value in settings.items()),
        *nodes,
        "PartitionName=main Nodes=ALL Default=YES State=UP",
        f"PartitionName={SHORT_PARTITION} Nodes=ALL MaxTime={SHORT_MINUTES} State=UP",
    ]
    (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
    (folder / "gres.conf").write_text("".join(gpus))


def _start(folder, munge_socket):
    munged = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
    for command in (
        ["ip", "link", "set", "lo", "up"],
        # Name look-ups fail on a machine whose only address is 127.0.0.1.
        ["ip", "address", "add", "127.0.0.2/8", "dev", "lo"],
        ["mungekey", "--create", f"--keyfile={folder}/munge.key"],
        ["munged", f"--socket={munge_socket}", *munged],
        ["slurmctld", "-c"],
        *(["slurmd", "-N", node] for node in NODES),
    ):
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    deadline = time.monotonic() + _START_SECONDS
    states = ["sinfo", "--noheader", "--partition=main", "--format=%D %t"]
    while subprocess.run(states, capture_output=True, text=True).stdout != f"{len(NODES)} idle\n":
        if time.monotonic() > deadline:
            raise TimeoutError("the nodes did not become idle")
        time.sleep(0.1)


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _end_descendants():
    while pids := _descendants(os.getpid()):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)
        _reap()


def _keep(folder):
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot adopt Slurm's daemons")
    # munged wants its socket on a short path that everyone may enter, which pytest's are not.
    with tempfile.TemporaryDirectory(prefix="munge-") as sockets:
        os.chmod(sockets, 0o755)
        try:
            _configure(folder, f"{sockets}/socket")
            _start(folder, f"{sockets}/socket")
            signal.signal(signal.SIGCHLD, _reap)
            print("ready", flush=True)
            sys.stdin.read()
        finally:
            _end_descendants()


if __name__ == "__main__":
    _keep(Path(sys.argv[1]))

"""Simulates several hosts on one machine, with Linux namespaces.

Each host has its own address, name, processes and disk, and can reach only the other hosts. The namespaces are
anonymous, and last as long as a process that reads a pipe from the tests. So however the tests end, the kernel stops
everything that runs on the hosts and removes their links and mounts.
"""

import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from tests.slow.services import LOOPBACK, SPARK_HOME, java

_SUBNET = "192.0.2"  # reserved for documentation (RFC 5737)
_UNSHARE = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork"]
_ENTER = ["--net", "--mount", "--uts", "--ipc", "--pid", "--root", "--wd"]
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"]
_DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
_HOLD = "echo ready; exec cat"


def reason_hosts_are_unavailable():
    """Return the reason why hosts cannot be simulated on this machine, or None if they can."""
    if missing := [name for name in ("unshare", "nsenter", "chroot", "ip", "ss") if not shutil.which(name)]:
        return f"there is no {', '.join(missing)}: they are in Linux's util-linux, coreutils and iproute2"
    probe = "mount -t proc proc /proc; ip link add switch type bridge; ip link add one type veth peer name other"
    result = subprocess.run([*_UNSHARE, "sh", "-ec", probe], capture_output=True, text=True, check=False)
    return f"namespaces cannot be made here ({result.stderr.strip()})" if result.returncode else None


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    disk: Path  # its root folder, as this machine sees it
    _pid: int
    _switch: int

    @property
    def home(self):
        """Return the host's home folder, which is also where its programs start."""
        return _home(self.name)

    def outside(self, path):
        """Return the path at which this machine sees one of the host's files."""
        return self.disk / (self.home / path).relative_to("/")

    def start(self, command, environment, **options):
        """Start a command on the host, with none of this machine's environment variables."""
        variables = LOOPBACK | {
            "SPARK_LOCAL_IP": self.address,
            "HOME": str(self.home),
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "JAVA_HOME": str(_java_home()),
            "LANG": "C.UTF-8",
            "OPENBLAS_NUM_THREADS": "1",  # as the tests' own process has
        }
        arguments = [shutil.which("nsenter"), "--target", self._pid, *_ENTER, *command]
        return psutil.Popen(list(map(str, arguments)), env=variables | environment, **options)

    def run(self, *command):
        """Run a command on the host, and return its exit status and output."""
        process = self.start(command, {}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        output = process.communicate()[0]
        return process.returncode, output

    def addresses_served(self, process):
        """Return the addresses on which any of the host's processes listens, apart from its loopback."""
        listening = (line.split()[3] for line in self.run("ss", "-Hltn")[1].splitlines())
        addresses = {endpoint.rpartition(":")[0].strip("[]").removeprefix("::ffff:") for endpoint in listening}
        return addresses - {"127.0.0.1", "::1"}

    def set_link(self, state):
        """Set the link up or down at the switch, so that the host's programs keep running and no peer is notified."""
        _ip(self._switch, f"link set dev {self.name} {state}")


@contextmanager
def hosts(folder, **installed):
    """Yield a host for each keyword. It can read the paths given for it, and the system, Python, Java and Spark."""
    addresses = {name: f"{_SUBNET}.{number}" for number, name in enumerate(installed, 1)}
    common_paths = [*filter(Path.exists, map(Path, _SYSTEM)), sys.base_prefix, sys.prefix, _java_home(), SPARK_HOME]
    with ExitStack() as stack:
        switch = stack.enter_context(_namespaces(_HOLD))
        _ip(switch, "link add switch up type bridge")
        hosts_by_name = {}
        for name, address in addresses.items():
            disk = folder / name
            _make_disk(disk, name, addresses)
            pid = stack.enter_context(_namespaces(_boot_script(disk, name, [*common_paths, *installed[name]])))
            _ip(switch, f"link add name {name} up master switch type veth peer name eth0 netns {pid}")
            _ip(pid, f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up")
            hosts_by_name[name] = Host(name, address, disk, pid, switch)
        yield hosts_by_name


@contextmanager
def _namespaces(script):
    """Run a script in new namespaces, and yield the id of their first process."""
    with psutil.Popen([*_UNSHARE, "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield holder.children()[0].pid


def _make_disk(disk, name, addresses):
    for folder in ("tmp", "var/tmp", "dev/shm", "proc", _home(name).relative_to("/")):
        (disk / folder).mkdir(parents=True)
    (disk / "dev/fd").symlink_to("/proc/self/fd")
    known = {"localhost": "127.0.0.1"} | addresses
    (disk / "hosts").write_text("".join(f"{address} {host}\n" for host, address in known.items()))
    (disk / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")  # so no name server is asked


def _boot_script(disk, name, visible):
    """Return a script that mounts the `visible` paths on the host, and hides the rest of this machine's disk."""
    mounts = [(Path(path), Path(path), "ro") for path in visible]
    mounts += [(disk / file, Path("/etc", file), "ro") for file in ("hosts", "nsswitch.conf")]
    mounts += [(Path(device), Path(device), "rw") for device in _DEVICES]
    commands = [
        ["sh", "-c", f"echo {name} > /proc/sys/kernel/hostname"],
        ["mount", "-t", "proc", "proc", disk / "proc"],
    ]
    for source, target, mode in mounts:
        mount_point = disk / target.relative_to("/")
        mount_point.parent.mkdir(parents=True, exist_ok=True)
        (mount_point.mkdir if source.is_dir() else mount_point.touch)(exist_ok=True)
        commands.append(["mount", "--bind", "-o", mode, source, mount_point])
    commands.append(["exec", "chroot", disk, "sh", "-ec", f"cd {_home(name)}; {_HOLD}"])
    return "\n".join(shlex.join(map(str, command)) for command in commands)


def _ip(pid, *commands):
    for command in commands:
        subprocess.run(["nsenter", "--target", str(pid), "--net", "ip", *command.split()], check=True)


def _home(name):
    return Path("/home", name)


@cache
def _java_home():
    return Path(java()).resolve().parents[1]

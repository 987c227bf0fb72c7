"""Hosts, which are network namespaces on one bridge, inside a sandbox that has no way to any other network."""

import ctypes
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

SUBNET = "192.0.2"  # reserved for examples (RFC 5737)
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
SCRATCH = Path("/run")  # in the sandbox, an empty file system of its own


def run_isolated(command):
    """Whether the command succeeded, as root in a sandbox with its own network, processes, mounts and shared memory.

    Nothing there needs to be cleaned up. When the sandbox's first process ends, the kernel kills the others, and
    with them go the namespaces, the bridge, the rules and the files. That process dies with this one, however it ends.
    """
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    die_with_parent = ["setpriv", "--pdeathsig", "KILL"]
    sandbox = ["unshare", "--net", "--ipc", "--pid", "--mount-proc", "--fork", "--kill-child"]
    # The shell stays as the first process, to collect orphans: PostgreSQL will not start beside its own zombie.
    script = f'mount -t tmpfs run {SCRATCH} && mount -t tmpfs shm /dev/shm && PATH={SYSTEM_PATH} "$@"; exit'
    first_process = ["bash", "-c", script, "sandbox"]
    return subprocess.run([*as_root, *die_with_parent, *sandbox, *first_process, *command]).returncode == 0


class Network:
    """The bridge is in the sandbox's own namespace, from which the run reaches every host, even across a partition."""

    def __init__(self, hosts):
        if _ip("link show up"):  # in a new namespace, not even the loopback device is
            raise RuntimeError("The cluster's network is made only inside `run_isolated`.")
        self.addresses = {host: f"{SUBNET}.{number}" for number, host in enumerate(hosts, start=2)}
        _ip("link set lo up")
        _ip("link add name switch up type bridge")
        _ip(f"address add {SUBNET}.1/24 dev switch")
        for host, address in self.addresses.items():
            _ip(f"netns add {host}")
            _ip(f"link add name {host} up master switch type veth peer name eth0 netns {host}")
            _ip(f"-netns {host} address add {address}/24 dev eth0")
            _ip(f"-netns {host} link set eth0 up")
            _ip(f"-netns {host} link set lo up")
        _nft("add table bridge faults")
        _nft("add chain bridge faults partitions { type filter hook forward priority 0; }")

    def start(self, host, command, user, log):
        """Start a program on a host, and append its output to the file `log`."""
        as_user = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]
        with log.open("a") as output:
            subprocess.Popen(
                ["ip", "netns", "exec", host, *as_user, *command],
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env={"PATH": SYSTEM_PATH},
            )

    def kill(self, host):
        """SIGKILL every process on a host."""
        while pids := _ip(f"netns pids {host}").split():
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)

    @contextmanager
    def partition(self, host, others=None):
        """Drop in silence every packet between `host` and `others`, by default all. The end of the block heals all."""
        here = self.addresses[host]
        there = ", ".join(self.addresses[other] for other in others or self.addresses if other != host)
        _nft(f"add rule bridge faults partitions ip saddr {here} ip daddr {{ {there} }} drop")
        _nft(f"add rule bridge faults partitions ip daddr {here} ip saddr {{ {there} }} drop")
        yield
        _nft("flush chain bridge faults partitions")


def on_host(host, function, *arguments):
    """Move this new process to a host, before it has a thread or a socket, and call the function."""
    with (SCRATCH / "netns" / host).open() as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):  # `os.setns` needs Python 3.12
            raise OSError(ctypes.get_errno(), f"Cannot enter the namespace of {host}")
    function(*arguments)


def _ip(command):
    return subprocess.run(["ip", *command.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


def _nft(command):
    subprocess.run(["nft", command], check=True)

"""Tells gloo, which carries messages between the processes of a job, where other machines can reach this one."""

import os
import socket

import psutil

_VARIABLE = "GLOO_SOCKET_IFNAME"
_LOOPBACK = "127."


def choose_interface() -> None:
    """gloo listens at the address of the host's own name, which on Debian and Ubuntu is a loopback address."""
    master = os.environ.get("MASTER_ADDR", "localhost")
    is_one_machine = os.environ.get("LOCAL_WORLD_SIZE") == os.environ.get("WORLD_SIZE")
    if is_one_machine or master.startswith(_LOOPBACK) or master == "localhost" or _VARIABLE in os.environ:
        return
    if not _address_towards(socket.gethostname()).startswith(_LOOPBACK):
        return
    interfaces = {
        address.address: name
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if address.family == socket.AF_INET and not address.address.startswith(_LOOPBACK)
    }
    if interfaces:
        # The main machine may reach itself by loopback too. It then takes its first interface, as NCCL does.
        os.environ[_VARIABLE] = interfaces.get(_address_towards(master), next(iter(interfaces.values())))


def _address_towards(host: str) -> str:
    """This machine's address on its route to the host. Connecting a datagram socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((host, 1))
        except OSError:  # gloo, too, takes loopback for a name without an address
            return f"{_LOOPBACK}0.0.1"
        return probe.getsockname()[0]

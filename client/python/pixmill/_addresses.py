"""From the addresses that a user gives to gRPC's targets."""

import ipaddress
import re
import socket
from collections.abc import Sequence

from ._errors import Unavailable

_HOST_AND_PORT = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:/\s]+)):(?P<port>\d{1,5})")


def _is_socket(address: str) -> bool:
    return address.startswith(("unix:", "unix-abstract:"))


def _split(address: str) -> tuple[str, int]:
    match = _HOST_AND_PORT.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 65536:
        raise ValueError(f"the address {address!r} is not HOST:PORT or unix:PATH")
    return match["v6"] or match["host"], int(match["port"])


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _resolve(address: str) -> list[str]:
    """IP:PORT for each address of a name, in one family so that no replica counts twice."""
    host, port = _split(address)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Unavailable(f"no daemon answers at {address} ({error.strerror})") from None
    v4 = [f"{ip[0]}:{port}" for family, *_, ip in found if family == socket.AF_INET]
    return v4 or [f"[{ip[0]}]:{port}" for *_, ip in found]


class Addresses:
    """One daemon, a DNS name for several, or a list of them."""

    def __init__(self, given: str | Sequence[str]) -> None:
        if isinstance(given, str):
            given = [given] if _is_socket(given) else given.split(",")
        self._list = [re.sub("^(dns:///|dns:|ipv4:|ipv6:)", "", item.strip()) for item in given]
        if not self._list:
            raise ValueError("the list of addresses is empty")
        self.is_socket = any(_is_socket(address) for address in self._list)
        if self.is_socket and len(self._list) > 1:
            raise ValueError("a list of replicas has only HOST:PORT addresses")
        self.hosts = [] if self.is_socket else [_split(address)[0] for address in self._list]

    def __str__(self) -> str:
        return ",".join(self._list)

    @property
    def first(self) -> str:
        return self._list[0]

    @property
    def is_single(self) -> bool:
        """Whether there is nothing to choose from."""
        if self.is_socket:
            return True
        return len(self.hosts) == 1 and (self.hosts[0] == "localhost" or bool(_ip(self.hosts[0])))

    @property
    def is_local(self) -> bool:
        return all(
            host == "localhost" or ((ip := _ip(host)) and (ip.is_loopback or ip.is_unspecified))
            for host in self.hosts
        )

    def target(self) -> str:
        """For all the replicas. This may wait for DNS."""
        if self.is_socket:
            return self.first
        if len(self._list) == 1:
            return f"dns:///{self.first}"
        replicas = self.replicas()
        if not any(replica.startswith("[") for replica in replicas):
            return "ipv4:" + ",".join(replicas)
        return "ipv6:" + ",".join(re.sub(r"^([\d.]+)", r"[::ffff:\1]", item) for item in replicas)

    def replicas(self) -> list[str]:
        """IP:PORT of each, as of now. This may wait for DNS."""
        found: list[str] = []
        for address in self._list:
            try:
                found += _resolve(address)
            except Unavailable:
                if not found and address == self._list[-1]:
                    raise
        return list(dict.fromkeys(found))

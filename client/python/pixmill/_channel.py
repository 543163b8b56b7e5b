"""A gRPC channel with the contract's methods, its limits and its credentials."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from ._addresses import Addresses
from ._contract import message_class
from ._forking import guard_forks

guard_forks()

_OPTIONS: dict[str, int | str] = {
    "grpc.max_receive_message_length": -1,
    "grpc.max_send_message_length": -1,
    # Its retries skip large messages, so Connection makes them all.
    "grpc.enable_retries": 0,
    # A connection for each client: one carries only so much, and a proxy keeps handles by it.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.client_idle_timeout_ms": 2**31 - 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.min_reconnect_backoff_ms": 5000,  # Despite its name, the time that connecting may take.
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    # Rarer than any server forbids. It also gives up on a host that acknowledges nothing for 20 s.
    "grpc.keepalive_time_ms": 360_000,
    "grpc.service_config_disable_resolution": 1,
}


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. `cert` and `key` are for a daemon that asks for mutual TLS."""

    ca: str | os.PathLike[str] | None = None
    """Who signed the daemon's certificate. By default, gRPC's public authorities."""
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None
    """The name in the daemon's certificate. By default, the host of the first address."""

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise ValueError("mutual TLS needs both cert and key")


def tls_of_environment() -> Tls | bool:
    """From the variables that the pixmill command reads."""
    names = ("CA", "CLIENT_CERT", "CLIENT_KEY", "SERVER_NAME")
    values = [os.environ.get(f"PIXMILL_TLS_{name}") or None for name in names]
    if any(values):
        return Tls(*values)
    return os.environ.get("PIXMILL_TLS", "").lower() not in ("", "0", "false", "no", "off")


def _read_pem(path: str | os.PathLike[str] | None) -> bytes | None:
    if path is None:
        return None
    text = Path(path).read_bytes()
    if b"-----BEGIN " not in text:
        raise ValueError(f"{path} is not a PEM file")
    return text


def credentials_of(tls: Tls) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(_read_pem(tls.ca), _read_pem(tls.key), _read_pem(tls.cert))


class Channel:
    def __init__(
        self,
        target: str,
        addresses: Addresses,
        credentials: grpc.ChannelCredentials | None,
        server_name: str | None,
        *,
        balanced: bool = False,
        health_checked: bool = False,
    ) -> None:
        config: dict[str, Any] = {}
        if balanced:
            config["loadBalancingConfig"] = [{"round_robin": {}}]
        if health_checked:
            config["healthCheckConfig"] = {"serviceName": ""}
        options = _OPTIONS | {"grpc.service_config": json.dumps(config)}
        if addresses.is_local or not target.startswith("dns:"):
            options["grpc.enable_http_proxy"] = 0
        if not addresses.is_socket:
            options["grpc.default_authority"] = server_name or addresses.first
        if credentials is None or addresses.is_socket:
            self._channel = grpc.insecure_channel(target, list(options.items()))
        else:
            options["grpc.ssl_target_name_override"] = server_name or addresses.first
            self._channel = grpc.secure_channel(target, credentials, list(options.items()))

        def method(kind: str, name: str, response: str = "") -> Any:
            return getattr(self._channel, kind)(
                f"/pixmill.v1.Pixmill/{name}",
                request_serializer=_serialize,
                response_deserializer=message_class(response or f"{name}Response").FromString,
            )

        self.run = method("unary_unary", "Run")
        self.run_stream = method("stream_stream", "RunStream", "RunResponse")
        self.run_batch = method("unary_unary", "RunBatch", "BatchResponse")
        self.upload = method("stream_unary", "Upload")
        self.download = method("unary_stream", "Download")
        self.release = method("unary_unary", "Release")
        self.register_region = method("unary_unary", "RegisterRegion")
        self.reserve_region = method("unary_unary", "ReserveRegion")
        self.unregister_region = method("unary_unary", "UnregisterRegion")
        self.describe = method("unary_unary", "Describe")
        self.probe = method("unary_unary", "Probe")
        self.check_health = self._channel.unary_unary("/grpc.health.v1.Health/Check")

    def close(self) -> None:
        self._channel.close()


def _serialize(request: Any) -> bytes:
    return request if isinstance(request, bytes) else request.SerializeToString()

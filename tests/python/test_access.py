"""Tokens, TLS and mutual TLS."""

import pixmill
import pytest
from harness import Daemon, execute, free_addresses

TURN = pixmill.Input().transpose()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("daemon", "client"):
        made = execute(
            *("openssl", "req", "-x509", "-nodes", "-days", 2, "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-addext", "subjectAltName=IP:127.0.0.1,DNS:pixmill.test"),
            *("-out", folder / f"{name}.pem", "-keyout", folder / f"{name}.key"),
        )
        assert made.returncode == 0, made.stderr
    (folder / "tokens").write_text("sesame\n")
    return folder


@pytest.fixture(scope="module")
def guarded(keys):
    with Daemon(
        token_file=keys / "tokens",
        tls_cert=keys / "daemon.pem",
        tls_key=keys / "daemon.key",
        tls_client_ca=keys / "client.pem",
    ) as running:
        yield running


@pytest.fixture
def mutual(keys):
    return {"ca": keys / "daemon.pem", "cert": keys / "client.pem", "key": keys / "client.key"}


@pytest.mark.parametrize("server_name", [None, "pixmill.test"])
@pytest.mark.parametrize("as_list", [False, True])
def test_every_call_carries_the_credentials(guarded, mutual, as_list, server_name, monkeypatch):
    monkeypatch.setenv("PIXMILL_TOKEN", "sesame\n")
    address = [guarded.address, free_addresses()[0]] if as_list else guarded.address
    with pixmill.Client(address, tls=pixmill.Tls(**mutual, server_name=server_name)) as client:
        held = client.upload([[1, 2]])
        assert client.download(held).tolist() == [[1, 2]]
        assert [item.array.shape for item in client.map(TURN, [held, [[3]]])] == [(2, 1), (1, 1)]
        with pytest.raises(pixmill.FailedPrecondition, match="allow-shared-memory"):
            client.shared(8)
    assert guarded.metric("pixmill_handles") == 0


def test_the_commands_variables_are_enough(guarded, mutual, monkeypatch):
    variables = {"ADDRESS": guarded.address, "TOKEN": "sesame", "TLS_CA": mutual["ca"]}
    variables |= {"TLS_CLIENT_CERT": mutual["cert"], "TLS_CLIENT_KEY": mutual["key"]}
    for name, value in variables.items():
        monkeypatch.setenv(f"PIXMILL_{name}", str(value))
    with pixmill.Client() as client:
        assert client.describe().devices


@pytest.mark.parametrize("token", [None, "wrong"])
def test_a_wrong_token_is_refused(guarded, mutual, token):
    with pixmill.Client(guarded.address, token=token, tls=pixmill.Tls(**mutual)) as client:
        for call in (client.describe, lambda: list(client.map(TURN, [[[1]]]))):
            with pytest.raises(pixmill.Unauthenticated):
                call()


def test_a_client_without_tls_is_told_of_it(guarded):
    client = pixmill.Client(guarded.address, token="sesame", retry_seconds=0)
    with client, pytest.raises(pixmill.Unavailable, match="tls=True"):
        client.describe()


def test_each_side_checks_the_others_certificate(guarded, mutual):
    for tls in (
        True,
        pixmill.Tls(mutual["ca"]),
        pixmill.Tls(**mutual, server_name="other.test"),
        pixmill.Tls(**mutual | {"ca": mutual["cert"]}),
    ):
        client = pixmill.Client(guarded.address, token="sesame", tls=tls, retry_seconds=0)
        with client, pytest.raises(pixmill.Unavailable):
            client.describe()


def test_unusable_credentials_are_named_and_not_shown(keys):
    with pytest.raises(ValueError, match="one line") as raised:
        pixmill.Client(token="sesame\nmore")
    assert "sesame" not in str(raised.value)
    with pytest.raises(ValueError, match="tokens is not a PEM file"):
        pixmill.Client(tls=pixmill.Tls(keys / "tokens"))
    with pytest.raises(ValueError, match="both cert and key"):
        pixmill.Tls(cert=keys / "client.pem")

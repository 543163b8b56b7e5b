"""A real Kubernetes control plane on loopback. With no kubelet, pods are placed but not run."""

import contextlib
import json
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import execute
from rig import addresses, eventually, output, running, tools

CONTROLLERS = "deployment,replicaset,disruption,endpointslice,serviceaccount"


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.config = folder / "kubeconfig"
        self._env = {"KUBECONFIG": str(self.config), "HOME": str(folder), "NO_PROXY": "127.0.0.1"}

    def attempt(self, tool: str, *arguments: object, **options: Any) -> subprocess.CompletedProcess:
        return execute(tools("kubernetes") / tool, *arguments, env=self._env, **options)

    def run(self, tool: str, *arguments: object, **options: Any) -> str:
        return output(tools("kubernetes") / tool, *arguments, env=self._env, **options)

    def create(self, manifest: dict) -> None:
        self.run("kubectl", "create", "-f", "-", input=json.dumps(manifest))

    def list(self, namespace: str, kind: str) -> list[dict]:
        return json.loads(self.run("kubectl", "-n", namespace, "get", kind, "-o", "json"))["items"]


@contextlib.contextmanager
def control_plane(folder: Path) -> Iterator[Cluster]:
    cluster, programs = Cluster(folder), tools("kubernetes")
    store, peers, api = addresses(3)
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    output("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    trust = f"--certificate-authority={folder}/apiserver.crt"
    etcd = [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://{store}",
        f"--advertise-client-urls=http://{store}",
        f"--listen-peer-urls=http://{peers}",
    ]
    apiserver = [
        f"--etcd-servers=http://{store}",
        f"--cert-dir={folder}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={api.partition(':')[2]}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=198.51.100.0/24",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://cluster.invalid",
        f"--service-account-key-file={folder}/accounts.key",
        f"--service-account-signing-key-file={folder}/accounts.key",
        "--disable-admission-plugins=TaintNodesByCondition",  # No kubelet will report in.
    ]
    member = [f"--kubeconfig={cluster.config}", "--leader-elect=false", "--secure-port=0"]
    with running(programs / "etcd", *etcd), running(programs / "kube-apiserver", *apiserver):
        eventually("a certificate", (folder / "apiserver.crt").exists)
        for setting in (
            ["set-cluster", "test", f"--server=https://{api}", trust],
            ["set-credentials", "admin", f"--token={token}"],
            ["set-context", "test", "--cluster=test", "--user=admin"],
            ["use-context", "test"],
        ):
            cluster.run("kubectl", "config", *setting)
        eventually(
            "the API", lambda: not cluster.attempt("kubectl", "get", "--raw=/readyz").returncode
        )
        with (
            running(programs / "kube-controller-manager", *member, f"--controllers={CONTROLLERS}"),
            running(programs / "kube-scheduler", *member),
        ):
            yield cluster

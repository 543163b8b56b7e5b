"""The Helm chart, installed into a real control plane that enforces the restricted profile."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from cluster import control_plane
from harness import BUILD, execute, pixmill
from rig import (
    DEPLOY,
    ROOT,
    addresses,
    assert_is_imagenet_tensor,
    eventually,
    get,
    output,
    running,
    write_photo,
)

CHART = DEPLOY / "helm/pixmill"
GPUS = {
    "nvidia": "nvidia.com/gpu",
    "amd": "amd.com/gpu",
    "intel": "gpu.intel.com/i915",
    "none": None,
}


def node(name, gpu):
    room = {"cpu": "256", "memory": "1Ti", "pods": "100"} | ({gpu: "16"} if gpu else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {"taints": [{"key": gpu, "effect": "NoSchedule"}] if gpu else []},
        "status": {"capacity": room, "allocatable": room},
    }


def operator_kind(kind):
    """Stands in for one of the Prometheus Operator's definitions, without its schema."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as started:
        for name, gpu in GPUS.items():
            started.create(node(name, gpu))
        for kind in ("ServiceMonitor", "PrometheusRule"):
            started.create(operator_kind(kind))
        yield started


class Release:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": namespace, "labels": labels}
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def install(self, *options, name="pixmill"):
        place = ["-n", self.namespace, name, CHART]
        manifests = self.cluster.run("helm", "template", *place, *options)
        self.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", input=manifests)
        self.cluster.run("helm", "upgrade", "--install", *place, *options)

    def install_values(self, folder, values):
        (folder / "values.json").write_text(json.dumps(values))
        self.install("-f", folder / "values.json")

    def kubectl(self, *arguments, **options):
        return self.cluster.run("kubectl", "-n", self.namespace, *arguments, **options)

    def list(self, kind):
        return self.cluster.list(self.namespace, kind)

    def placed_pods(self, count):
        def placed():
            pods = [pod for pod in self.list("pods") if "nodeName" in pod["spec"]]
            return len(pods) == count and pods

        return eventually(f"{count} pods on nodes", placed)

    def report_ready(self, pod, address):
        """What a kubelet would do."""
        ready = [{"type": "Ready", "status": "True"}]
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
        patch = json.dumps({"status": status | {"conditions": ready}})
        self.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", patch)

    def evict(self, pod):
        name = pod["metadata"]["name"]
        body = json.dumps(
            {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        )
        path = f"/api/v1/namespaces/{self.namespace}/pods/{name}/eviction"
        return self.cluster.attempt("kubectl", "create", "--raw", path, "-f", "-", input=body)


@pytest.fixture
def release(cluster, request):
    return Release(cluster, "-".join(re.findall("[a-z]+", request.node.name))[-60:].lstrip("-"))


def flags_of(pod):
    return dict(argument[2:].split("=", 1) for argument in pod["spec"]["containers"][0]["args"])


def test_it_passes_lint_and_names_this_version(cluster):
    cluster.run("helm", "lint", "--strict", CHART)
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert version == output(BUILD / "bin/pixmilld", "--version").strip()


def test_the_cluster_refuses_a_pod_that_is_not_restricted(release):
    eventually("an account", lambda: release.list("serviceaccounts"))
    done = release.cluster.attempt("kubectl", "-n", release.namespace, "run", "x", "--image=x")
    assert "violates PodSecurity" in done.stderr


@pytest.mark.parametrize("vendor", GPUS)
def test_pods_land_on_their_vendors_nodes(release, vendor):
    release.install(f"--set=gpu.vendor={vendor}")
    for pod in release.placed_pods(2):
        kind = "cpu" if vendor == "none" else "gpu"
        assert pod["spec"]["nodeName"] == vendor
        assert pod["spec"]["containers"][0]["image"].endswith(f"-{kind}")
        assert flags_of(pod)["device"] == kind


def test_only_ready_pods_are_listed_and_one_is_evicted_at_a_time(release):
    release.install("--set=replicas=3")
    pods = release.placed_pods(3)

    def listed():
        return {
            endpoint["addresses"][0]
            for part in release.list("endpointslices")
            if "service.kubernetes.io/headless" in part["metadata"]["labels"]
            for endpoint in part["endpoints"] or []
            if endpoint["conditions"]["ready"]
        }

    ips = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
    for count, (pod, ip) in enumerate(zip(pods, ips, strict=True), 1):
        release.report_ready(pod, ip)
        eventually("the ready pods", lambda count=count: listed() == set(ips[:count]))
    eventually("the budget", lambda: release.list("pdb")[0]["status"]["disruptionsAllowed"] == 1)
    assert release.evict(pods[0]).returncode == 0
    assert "disruption budget" in release.evict(pods[1]).stderr
    eventually("the evicted pod to go", lambda: listed() == set(ips[1:]))


def test_a_pod_has_time_to_drain_and_finish(release):
    release.install("--set=drainSeconds=40,graceSeconds=100,replicas=1")
    (pod,) = release.placed_pods(1)
    assert (flags_of(pod)["drain-seconds"], flags_of(pod)["grace-seconds"]) == ("40", "100")
    assert pod["spec"]["terminationGracePeriodSeconds"] > 140


def test_http_has_a_port_and_a_service_only_when_asked_for(release):
    def services():
        return {item["metadata"]["name"]: item["spec"] for item in release.list("services")}

    def template():
        return release.list("deployments")[0]["spec"]["template"]

    release.install()
    assert "pixmill-http" not in services()
    assert "http-listen" not in flags_of(template())

    release.install("--set=http.enabled=true,http.service.port=80")
    (port,) = services()["pixmill-http"]["ports"]
    assert (port["port"], port["appProtocol"]) == (80, "http")
    ports = {p["name"]: p["containerPort"] for p in template()["spec"]["containers"][0]["ports"]}
    assert flags_of(template())["http-listen"] == f"0.0.0.0:{ports[port['targetPort']]}"


def test_ports_probes_and_services_follow_the_flags(release, tmp_path):
    flags = {
        "listen": "unix:/tmp/a:1,127.0.0.1:2,0.0.0.0:6000",
        "metrics-listen": "[::]:6001",
        "http-listen": "0.0.0.0:6002",
    }
    release.install_values(tmp_path, {"flags": flags, "http": {"enabled": True}})
    pod = release.placed_pods(2)[0]
    assert flags.items() <= flags_of(pod).items()
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"grpc": 6000, "metrics": 6001, "http": 6002}
    assert ports[container["readinessProbe"]["httpGet"]["port"]] == 6001
    # Clients of a headless Service connect to the pods themselves.
    (headless,) = (x["spec"] for x in release.list("services") if x["spec"]["clusterIP"] == "None")
    assert [port["port"] for port in headless["ports"]] == [6000, 6001]


def test_a_platforms_own_settings_reach_the_pod(release, tmp_path):
    digest = "sha256:" + "ab" * 32
    values = {
        "image": {"digest": digest},
        "env": [{"name": "POCL_MAX_PTHREAD_COUNT", "value": "4"}],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "serviceAccount": {"create": True, "annotations": {"example.invalid/role": "reader"}},
        "extraVolumes": [{"name": "more", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
        "podSecurityContext": {"runAsUser": None, "fsGroup": 1000680000},
    }
    release.install_values(tmp_path, values)
    spec = release.placed_pods(2)[0]["spec"]
    (container,) = spec["containers"]
    assert container["image"] == f"pixmill@{digest}"
    assert (container["env"], container["envFrom"]) == (values["env"], values["envFrom"])
    assert values["extraVolumes"][0] in spec["volumes"]
    assert values["extraVolumeMounts"][0] in container["volumeMounts"]
    accounts = {x["metadata"]["name"]: x["metadata"] for x in release.list("serviceaccounts")}
    assert accounts[spec["serviceAccountName"]]["annotations"]["example.invalid/role"] == "reader"
    security = spec["securityContext"]
    assert (security["fsGroup"], security["runAsNonRoot"]) == (1000680000, True)
    assert "runAsUser" not in security


def test_the_network_policy_names_the_pods_ports_and_is_never_open(release, tmp_path):
    web = {"podSelector": {"matchLabels": {"app": "web"}}}
    values = {"http": {"enabled": True}, "networkPolicy": {"enabled": True, "clients": [web]}}
    release.install_values(tmp_path, values)
    pod = release.placed_pods(2)[0]
    (policy,) = (item["spec"] for item in release.list("networkpolicies"))
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    peers = {port["port"]: rule["from"] for rule in policy["ingress"] for port in rule["ports"]}
    assert peers == {"grpc": [web], "http": [web], "metrics": [{"podSelector": {}}]}
    assert set(peers) == {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
    assert "Egress" in policy["policyTypes"] and "egress" not in policy


def test_pods_can_share_their_compiled_kernels(release):
    def cache():
        volumes = release.list("deployments")[0]["spec"]["template"]["spec"]["volumes"]
        return next(volume for volume in volumes if volume["name"] == "cache")

    release.install("--set=cache.claim.enabled=true,cache.claim.storageClassName=shared")
    (claim,) = release.list("pvc")
    assert cache()["persistentVolumeClaim"] == {"claimName": claim["metadata"]["name"]}
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    assert claim["spec"]["storageClassName"] == "shared"
    release.install("--set=cache.volume.persistentVolumeClaim.claimName=mine")
    assert cache()["persistentVolumeClaim"] == {"claimName": "mine"}


def test_a_typo_in_a_pipeline_stops_the_rollout(release, tmp_path):
    release.install("--set=gpu.vendor=none")
    good = release.placed_pods(2)
    for number, pod in enumerate(good, 1):
        release.report_ready(pod, f"192.0.2.{number}")
    files = {"typo.json": '{"format_version": 1, "stepz": []}'}
    release.install_values(tmp_path, {"gpu": {"vendor": "none"}, "pipelines": {"files": files}})
    (new,) = (pod for pod in release.placed_pods(3) if "podIP" not in pod["status"])
    mount(tmp_path / "pipelines", files)
    here = dict(zip(("listen", "metrics-listen"), addresses(2), strict=True))
    here |= {"pipelines": tmp_path / "pipelines", "cache-dir": BUILD / "tests/cache"}
    flags = [f"--{name}={value}" for name, value in (flags_of(new) | here).items()]
    ended = execute(BUILD / "bin/pixmilld", *flags)
    assert ended.returncode == 1 and "did you mean steps" in ended.stderr
    assert not any("deletionTimestamp" in pod["metadata"] for pod in release.list("pods"))


SIDECARS_MODEL = """
import pixmill, numpy
(batch,) = pixmill.Loader("imagenet", ["photo.jpg"] * 2, batch_size=2, device="cpu")
numpy.save("tensor.npy", batch.array[1])
print(batch.transport, pixmill.Client().describe().limits["max-device-bytes"])
"""


def test_the_sidecar_is_admitted_and_feeds_its_model(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    release.kubectl("apply", "--validate=strict", "-f", DEPLOY / "kubernetes/sidecar.yaml")
    spec = eventually("a pod", lambda: release.list("pods"))[0]["spec"]
    (sidecar,), (model,) = spec["initContainers"], spec["containers"]
    assert sidecar["resources"]["claims"] == model["resources"]["claims"]
    assert all(mounted in sidecar["volumeMounts"] for mounted in model["volumeMounts"])

    Path("run/pixmill").mkdir(parents=True)
    (metrics,) = addresses(1)
    arguments = [x.replace(":/", ":./").replace("0.0.0.0:9464", metrics) for x in sidecar["args"]]
    of_image = [f"--pipelines={ROOT}/pipelines", f"--cache-dir={BUILD}/tests/cache"]
    variables = {x["name"]: x["value"].replace(":/", ":./") for x in model["env"]}
    photo = write_photo(tmp_path / "photo.jpg")
    with running(BUILD / "bin/pixmilld", *arguments, *of_image):
        eventually("the sidecar", lambda: get(f"http://{metrics}/readyz"), 600)
        variables["PYTHONPATH"] = str(ROOT / "client/python")
        transport, limit = output(sys.executable, "-B", "-c", SIDECARS_MODEL, env=variables).split()
    assert transport == "host" and int(limit) <= 4 << 30
    assert_is_imagenet_tensor(np.load("tensor.npy"), photo)


def test_monitoring_and_autoscaling_find_their_targets(release):
    alerts, dashboard = DEPLOY / "prometheus/alerts.yml", DEPLOY / "grafana/dashboards/pixmill.json"
    options = [
        "--set=monitoring.serviceMonitor=true,autoscaling.enabled=true",
        f"--set-file=monitoring.alerts={alerts},monitoring.dashboard={dashboard}",
    ]
    release.install(*options, name="a-long-name-" * 4 + "x")
    (monitor,) = (item["spec"] for item in release.list("servicemonitors"))
    (service,) = (
        service
        for service in release.list("services")
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "pixmill"
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert release.list("prometheusrules")[0]["spec"] == yaml.safe_load(alerts.read_text())
    assert release.list("configmaps")[0]["data"] == {"pixmill.json": dashboard.read_text()}

    (autoscaler,) = (item["spec"] for item in release.list("hpa"))
    name = autoscaler["scaleTargetRef"]["name"]
    adapter = yaml.safe_load((DEPLOY / "helm/prometheus-adapter.yaml").read_text())
    (metric,) = (metric["pods"] for metric in autoscaler["metrics"])
    assert metric["metric"]["name"] == adapter["rules"]["custom"][0]["name"]["as"]
    assert metric["target"]["averageValue"] == "20m"
    release.kubectl("scale", f"deployment/{name}", "--replicas=5")
    release.cluster.run(
        "helm", "upgrade", "-n", release.namespace, "a-long-name-" * 4 + "x", CHART, *options
    )
    assert release.list("deployments")[0]["spec"]["replicas"] == 5


def test_every_other_value_reaches_the_pod(release, tmp_path):
    values = {
        "image": {"repository": "example.invalid/pixmill", "tag": "7", "pullSecrets": ["pull"]},
        "gpu": {"resource": "nvidia.com/mig-1g.10gb", "count": 2, "groups": [44]},
        "flags": {"max-image-pixels": 1000000000, "log-format": None},
        "pipelines": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}},
        "podLabels": {"team": "vision"},
        "podAnnotations": {"note": "a: b"},
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
    }
    release.install_values(tmp_path, values)
    pod = eventually("a pod", lambda: release.list("pods"))[0]
    spec, (container,) = pod["spec"], pod["spec"]["containers"]
    assert container["image"] == "example.invalid/pixmill:7"
    assert container["resources"]["limits"] == {"memory": "6Gi", "nvidia.com/mig-1g.10gb": "2"}
    assert flags_of(pod)["max-image-pixels"] == "1000000000"
    assert "log-format" not in flags_of(pod)
    assert {"name": "pipelines", **values["pipelines"]["volume"]} in spec["volumes"]
    assert {"spot", "nvidia.com/gpu"} <= {toleration["key"] for toleration in spec["tolerations"]}
    assert spec["securityContext"]["supplementalGroups"] == [44]
    assert (spec["imagePullSecrets"], spec["nodeSelector"]) == ([{"name": "pull"}], {"pool": "gpu"})
    assert pod["metadata"]["labels"]["team"] == "vision"
    assert pod["metadata"]["annotations"]["note"] == "a: b"


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("gpu.vendor=nvida", "vendor"),
        ("replica=3", "replica"),
        ("secrets.clientCa=ca", "needs secrets.tls"),
        ("flags.drain-seconds=1", "flags.drain-seconds"),
        ("flags.listen=127.0.0.1:50051", "flags.listen"),
        ("flags.metrics-listen=off", "probes need"),
        ("image.digest=latest", "digest"),
        ("cache.claim.enabled=true,cache.volume.emptyDir.medium=Memory", "not both"),
        ("monitoring.alerts=alerts.yml", "--set-file"),
        ("pipelines.files.a=b,pipelines.volume.emptyDir.medium=Memory", "not both"),
    ],
)
def test_a_mistake_in_the_values_is_named(cluster, setting, complaint):
    done = cluster.attempt("helm", "template", CHART, f"--set={setting}")
    assert done.returncode == 1
    assert complaint in done.stderr


def mount(folder, files):
    """As a kubelet lays out a ConfigMap or a Secret: links into a hidden folder."""
    (folder / "..1").mkdir(parents=True)
    (folder / "..data").symlink_to("..1")
    for name, text in files.items():
        (folder / "..1" / name).write_text(text)
        (folder / name).symlink_to(f"..data/{name}")


def test_the_daemon_serves_with_a_pods_arguments_and_mounts(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    output(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        *subject,
        "-keyout",
        "key",
        "-out",
        "crt",
    )
    key, certificate = Path("key").read_text(), Path("crt").read_text()
    secrets = {
        "my-tokens": {"tokens": "a-token-for-this-test\n"},
        "my-tls": {"tls.crt": certificate, "tls.key": key},
        "my-ca": {"ca.crt": certificate},
    }
    release.install(
        "--set=gpu.vendor=none,replicas=1,drainSeconds=1",
        "--set=secrets.tokens=my-tokens,secrets.tls=my-tls,secrets.clientCa=my-ca",
        rf"--set-file=pipelines.files.mine\.json={ROOT}/pipelines/imagenet.json",
    )
    (pod,) = release.placed_pods(1)
    (container,) = pod["spec"]["containers"]
    maps = {item["metadata"]["name"]: item["data"] for item in release.list("configmaps")}
    paths = {item["name"]: Path(f".{item['mountPath']}") for item in container["volumeMounts"]}
    for volume in pod["spec"]["volumes"]:
        if "secret" in volume:
            mount(paths[volume["name"]], secrets[volume["secret"]["secretName"]])
        elif "configMap" in volume:
            mount(paths[volume["name"]], maps[volume["configMap"]["name"]])

    local = dict(zip(("grpc", "metrics"), addresses(2), strict=True))
    arguments = [argument.replace("=/", "=./") for argument in container["args"]]
    for port in container["ports"]:
        everywhere = f"0.0.0.0:{port['containerPort']}"
        arguments = [argument.replace(everywhere, local[port["name"]]) for argument in arguments]
    assert "0.0.0.0" not in " ".join(arguments)
    photo = write_photo(tmp_path / "photo.jpg")
    with running(BUILD / "bin/pixmilld", *arguments, f"--cache-dir={BUILD}/tests/cache") as daemon:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            url = f"http://{local[container[probe]['httpGet']['port']]}{container[probe]['httpGet']['path']}"
            eventually(probe, lambda url=url: daemon.poll() is not None or get(url))
        job = [
            "run",
            local["grpc"],
            "--pipeline=mine",
            "-i",
            photo,
            "-o",
            "tensor.npy",
            "--timeout=60",
        ]
        tls = ["--tls-ca=crt", "--tls-client-cert=crt", "--tls-client-key=key"]
        assert "token" in pixmill(*job, *tls).stderr
        done = pixmill(*job, *tls, f"--token-file={paths['tokens']}/tokens")
        assert done.returncode == 0, done.stderr
    assert daemon.returncode == 0
    assert_is_imagenet_tensor(np.load("tensor.npy"), photo)

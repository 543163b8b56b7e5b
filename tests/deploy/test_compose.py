"""The compose files, as Docker Compose reads them. Starting them needs an engine."""

import json
from pathlib import Path

import yaml
from rig import DEPLOY, output, tools


def services(*files):
    options = [f"--file={DEPLOY / file}" for file in files]
    text = output(tools("compose") / "docker-compose", *options, "config", "--format=json")
    return json.loads(text)["services"]


def on_host(service, path):
    """The file that a path inside the service's container is bound to."""
    (volume,) = (v for v in service["volumes"] if Path(path).is_relative_to(v["target"]))
    return Path(volume["source"]) / Path(path).relative_to(volume["target"])


def test_grafana_finds_prometheus_which_finds_the_daemon():
    found = services("compose.yaml")
    grafana, prometheus = found["grafana"], found["prometheus"]

    def provisioned(kind):
        (file,) = on_host(grafana, f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(file.read_text())

    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert json.loads(on_host(grafana, home).read_text())["title"] == "pixmill"
    assert provisioned("dashboards")["providers"][0]["options"]["path"] == str(Path(home).parent)
    port = prometheus["ports"][0]["target"]
    assert provisioned("datasources")["datasources"][0]["url"] == f"http://prometheus:{port}"

    config = yaml.safe_load(on_host(prometheus, "/etc/prometheus/prometheus.yml").read_text())
    (target,) = config["scrape_configs"][0]["static_configs"][0]["targets"]
    name, port = target.split(":")
    dockerfile = Path(found[name]["build"]["context"], found[name]["build"]["dockerfile"])
    assert f"PIXMILL_METRICS_LISTEN=0.0.0.0:{port}" in dockerfile.read_text()


def test_ports_are_published_on_loopback_alone():
    found = services("compose.yaml", "compose.http.yaml")
    ports = [port for service in found.values() for port in service["ports"]]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_http_file_publishes_the_port_that_it_opens():
    daemon = services("compose.yaml", "compose.http.yaml")["pixmill"]
    assert {port["target"] for port in daemon["ports"]} == {50051, 8080}
    assert daemon["environment"] == {"PIXMILL_HTTP_LISTEN": "0.0.0.0:8080"}


def test_the_second_file_moves_the_daemon_to_the_gpu():
    daemon = services("compose.yaml", "compose.gpu.yaml")["pixmill"]
    assert (daemon["build"]["target"], daemon["read_only"]) == ("gpu", True)
    assert daemon["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"

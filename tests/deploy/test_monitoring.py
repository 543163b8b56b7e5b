"""The alerts, the dashboard and the autoscaler's query, in a real Prometheus, under load."""

import itertools
import json
import math
import re
import shutil
import urllib.parse

import pytest
import yaml
from batches import batch
from harness import BUILD, TRANSPOSE, pixmill
from http_calls import HttpDaemon, write_decoder
from raw import Connection
from rig import DEPLOY, addresses, eventually, get, output, running, tools, write_photo

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/pixmill.json").read_text())
PANELS = DASHBOARD["panels"]
ALERTS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
QUERIES = {
    f"{panel['title']}: {target['refId']}": target["expr"]
    for panel in PANELS
    for target in panel.get("targets", [])
}


class Prometheus:
    def __init__(self, address):
        self.address = address

    def api(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        return json.loads(get(url))["data"]

    def query(self, expression):
        """Labels and value of each series that has a number."""
        results = self.api("query", query=expression)["result"]
        samples = [(result["metric"], float(result["value"][1])) for result in results]
        return [sample for sample in samples if math.isfinite(sample[1])]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    write_decoder(folder, "pixels")
    with HttpDaemon(folder, jpeg_decoder="host") as started:
        yield started


@pytest.fixture(scope="module")
def prometheus(daemon, tmp_path_factory):
    """With the shipped configuration, having seen requests succeed and fail. The load goes on."""
    folder = tmp_path_factory.mktemp("prometheus")
    shutil.copy(DEPLOY / "prometheus/alerts.yml", folder)
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    target = {"targets": [daemon.http], "labels": {"namespace": "vision", "pod": "pixmill-0"}}
    config["scrape_configs"][0]["static_configs"] = [target]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    photo = write_photo(folder / "photo.jpg")
    server = Prometheus(*addresses(1))

    def more_than(count, code):
        return lambda: server.query(
            f'increase(pixmill_requests_total{{code="{code}"}}[5m]) > {count}'
        )

    with running(
        tools("prometheus") / "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/series",
        f"--web.listen-address={server.address}",
    ):
        eventually("a scrape", lambda: server.query("up == 1"))
        load = [
            "--address",
            daemon.address,
            "--steps",
            TRANSPOSE,
            "--concurrency=4",
            "--seconds=120",
        ]
        with running(BUILD / "bin/pixmill", "bench", *load, photo):
            eventually("served requests", more_than(20, "OK"))
            file = photo.read_bytes()
            with Connection(daemon.address) as client:
                client.RunBatch(batch([], [file, b"no photo"], pipeline="pixels"))
            assert [daemon.post("pixels", body).status for body in (file, b"no")] == [200, 400]
            bad = ["-s", '[{"crop": {"width": 9999, "height": 1}}]', "-o", folder / "no.npy"]
            assert pixmill("run", daemon.address, *bad, "-i", photo).returncode == 2
            assert daemon.post("absent", file).status == 404
            eventually("the refused request", more_than(0, "NOT_FOUND"))
            yield server


def promtool(*arguments, **options):
    return output(tools("prometheus") / "promtool", *arguments, **options)


def test_the_alerts_fire_when_they_should():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/alerts_test.yml")


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_is_tested_and_says_what_to_do(alert):
    assert alert["alert"] in (DEPLOY / "prometheus/alerts_test.yml").read_text()
    assert alert["annotations"]["action"]
    flags = set(re.findall(r"--[a-z-]+", alert["annotations"]["action"]))
    assert flags <= set(re.findall(r"--[a-z-]+", output(BUILD / "bin/pixmilld", "--help")))


def test_panels_have_their_own_ids_and_places():
    assert len({panel["id"] for panel in PANELS}) == len(PANELS)
    cells = [
        cell
        for at in (panel["gridPos"] for panel in PANELS)
        for cell in itertools.product(
            range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
        )
    ]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) == 23


def test_the_page_of_metrics_is_well_formed(daemon, prometheus):
    promtool("check", "metrics", input=daemon.get("/metrics"))


@pytest.mark.parametrize("name", QUERIES)
def test_each_dashboard_query_has_data(prometheus, daemon, name):
    for instance in (".+", daemon.http):
        query = QUERIES[name].replace("$instance", instance).replace("$__rate_interval", "5m")
        assert prometheus.query(query), query
    if name.startswith("Replicas up"):  # Its fallback would hide a wrong selector.
        assert prometheus.query(query) == [({}, 1)]


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_measures_what_the_daemon_exports(prometheus, alert):
    measure = re.sub(r"^absent\((.*)\)$", r"\1", alert["expr"].strip())
    measure, thresholds = re.subn(r" (>|==) [\d.]+$", "", measure)
    assert thresholds == 1
    assert prometheus.query(measure)


def test_every_label_value_that_is_asked_for_exists(prometheus):
    text = " ".join([*QUERIES.values(), *(alert["expr"] for alert in ALERTS)])
    for label, choices in set(re.findall(r'(\w+)(?:=|=~|!=)"([\w|]+)"', text)):
        assert set(choices.split("|")) <= set(prometheus.api(f"label/{label}/values"))


def test_prometheus_evaluates_the_alerts_and_none_fires(prometheus):
    def rules():
        return prometheus.api("rules")["groups"][0]["rules"]

    eventually("an evaluation", lambda: all(rule["health"] == "ok" for rule in rules()), 30)
    assert [rule["name"] for rule in rules() if rule["state"] == "firing"] == []


def test_the_autoscaler_gets_a_waiting_time_for_each_pod(prometheus):
    values = yaml.safe_load((DEPLOY / "helm/prometheus-adapter.yaml").read_text())
    (rule,) = values["rules"]["custom"]
    assert prometheus.query(rule["seriesQuery"])
    query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    query = query.replace("<<.LabelMatchers>>", 'namespace="vision",pod=~"pixmill-0|pixmill-1"')
    ((labels, seconds),) = prometheus.query(query)
    assert labels == {"pod": "pixmill-0"}
    assert seconds > 0

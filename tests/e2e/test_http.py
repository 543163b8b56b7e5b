"""HTTP's routes, as people call them."""

import contextlib
import io
import json
import re
import shutil

import icc
import numpy as np
import pytest
from harness import execute, failed_start
from http_calls import HttpDaemon, Socket, curl, write_decoder
from PIL import Image
from pipeline_files import ROOT, SHIPPED, imagenet, opened, photo, write_adder, write_pipeline

PHOTO = photo(96, 64, "PNG")
MARKUP = '</script><img src=x onerror="alert(1)"> é'
FORMATS = ["JPEG", "PNG", "WEBP"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    for name in ("thumbnail", "imagenet"):
        shutil.copy(SHIPPED / f"{name}.json", folder)
    write_decoder(folder, "pixels", description=MARKUP)
    for kind in FORMATS:
        write_decoder(folder, kind, {"encode": {"format": kind}})
    avif = {"format": "AVIF", "lossless": True, "effort": 1}
    write_decoder(folder, "AVIF", {"encode": avif})
    jpeg = {"format": "JPEG", "progressive": True, "subsampling": "YUV444", "keep_profile": True}
    write_decoder(folder, "progressive", {"encode": jpeg})
    outputs = [{"name": "file", "keep": True}, {"name": "again"}]
    again = {"name": "again", "inputs": ["image"], "decode": {}}
    write_decoder(
        folder, "two", {"name": "file", "encode": {"format": "PNG"}}, again, outputs=outputs
    )
    write_adder(folder, "adder", 2)
    files = [{"name": name, "image_file": True} for name in "ab"]
    steps = [{"name": f"{name}2", "inputs": [name], "decode": {}} for name in "ab"]
    write_pipeline(
        folder, "pair", inputs=files, steps=steps, outputs=[{"name": "a2"}, {"name": "b2"}]
    )
    with HttpDaemon(folder, log_level="debug") as daemon:
        yield daemon


@pytest.fixture
def file(tmp_path):
    (tmp_path / "photo.png").write_bytes(PHOTO)
    return tmp_path / "photo.png"


def has_pixels_of(answer, file=PHOTO):
    assert (answer.status, answer.headers["content-type"]) == (200, "application/x-npy"), answer
    return np.array_equal(np.load(io.BytesIO(answer.body)), opened(file))


def test_it_is_off_by_default_and_a_port_in_use_fails_the_start(daemon, served):
    assert "HTTP on" not in daemon.log()
    assert f"HTTP on {served.web}" in served.log()
    assert f'--http-listen: cannot listen on "{served.web}"' in failed_start(
        "--http-listen", served.web
    )


def test_the_manuals_commands(served, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(picture := photo(400, 300))
    script = re.findall(r"```sh\n(curl.*?)```", (ROOT / "docs/http.md").read_text(), re.S)[0]
    script = script.replace("127.0.0.1:8080", served.web)
    done = execute("sh", "-ec", script, cwd=tmp_path, env={"no_proxy": "*"})
    assert done.returncode == 0, done.stderr
    assert Image.open(tmp_path / "small.jpg").size == (256, 256)
    np.testing.assert_allclose(np.load(tmp_path / "tensor.npy"), imagenet(picture), atol=1e-5)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_has_its_own_media_type(served, kind):
    answer = served.post(kind, PHOTO)
    assert (answer.status, answer.headers["content-type"]) == (200, f"image/{kind.lower()}")
    image = Image.open(io.BytesIO(answer.body))
    assert (image.format, image.size) == (kind, (96, 64))


def test_avif_goes_out_and_comes_in(served):
    answer = served.post("AVIF", PHOTO)
    assert (answer.status, answer.headers["content-type"]) == (200, "image/avif")
    assert has_pixels_of(served.post("pixels", answer.body))


def test_a_pipeline_has_the_encoders_options_and_keeps_each_files_own_profile(served):
    wide = icc.matrix(icc.DISPLAY_P3, icc.SRGB_CURVE)
    options = {"quality": 90, "progressive": True, "subsampling": 0}
    for profile in (wide, None, wide):
        answer = served.post("progressive", icc.saved(opened(PHOTO), "PNG", icc_profile=profile))
        assert answer.body == icc.saved(opened(PHOTO), "JPEG", icc_profile=profile, **options)


def test_the_answer_is_the_first_output_and_nothing_is_kept(served):
    assert opened(served.post("two", PHOTO).body) == opened(PHOTO)
    assert served.metric("pixmill_handles") == 0


@pytest.mark.parametrize(
    "options",
    [
        ["-H", "Content-Type: image/gif"],
        ["-H", "Content-Type: multipart/form-data"],
        ["-H", "Content-Type:"],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue", "--expect100-timeout", 200],
        ["--http1.0"],
        ["--http2"],
        ["--request-target", "/v1/pipelines/%70ixe%6cs?width=3&next=http://a/b"],
        ["--request-target", "http://images.invalid/v1/pipelines/pixels"],
    ],
    ids=lambda options: " ".join(map(str, options)),
)
def test_every_way_to_send_a_body(served, options):
    assert has_pixels_of(served.post("pixels", PHOTO, *options))


@pytest.mark.parametrize("options", [[], ["-H", "Transfer-Encoding: chunked"]])
def test_megabytes_in_and_out(served, options):
    large = photo(1200, 1000, "PNG", compress_level=0)
    assert has_pixels_of(served.post("pixels", large, *options), large)


def test_forms(served, file):
    def send(*fields):
        return served.post("pixels", None, *(part for field in fields for part in ("-F", field)))

    (empty := file.with_name("empty")).touch()
    assert has_pixels_of(send(f"anything=@{file}"))
    assert has_pixels_of(send(f"unnamed=<{file}"))
    assert has_pixels_of(send("a=filename=b", f"unused=@{empty}", f"image=@{file}", "z=1"))
    assert send(f"a=@{file}", f"b=@{file}").refuses(400, "2 files")
    assert send("image=photo.png").refuses(400, "no file")
    cut = b"--b\r\nContent-Disposition: form-data; filename=a\r\n\r\n" + PHOTO
    assert served.post("pixels", cut).refuses(400, "closing boundary")


@pytest.mark.parametrize(
    ("name", "body", "status", "words"),
    [
        ("pixels", b"plain text", 400, "not an image"),
        ("pixels", PHOTO[:-900], 400, "PNG"),
        ("pixels", b"", 400, "empty"),
        ("pixels", b"https://images.invalid/a.jpg", 400, "never fetches"),
        ("adder", PHOTO, 400, 'takes the tensor "x"'),
        ("pair", PHOTO, 400, 'takes "a", "b"'),
        ("absent", PHOTO, 404, '"absent" is not loaded'),
        ("%22%0d%0a%ff%00%", PHOTO, 404, r'"\"\r\n\xff\x00%"'),
    ],
    ids=range(8),
)
def test_an_error_is_json_that_names_the_cause(served, name, body, status, words):
    assert served.post(name, body).refuses(status, words)


def test_wrong_routes_and_methods(served, file):
    assert curl(f"{served.url}/metrics").refuses(404, "/v1/pipelines/NAME")
    for path, options, allowed in [
        ("/v1/pipelines/pixels", [], "POST"),
        ("/v1/pipelines/pixels", ["-T", file], "POST"),
        ("/", ["-d", "x"], "GET, HEAD"),
        ("/v1/pipelines", ["-X", "DELETE"], "GET, HEAD"),
    ]:
        answer = curl(served.url + path, *options)
        assert answer.refuses(405, allowed)
        assert answer.headers["allow"] == allowed


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (b"hello\r\n\r\n", 400, "not valid HTTP"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "not valid HTTP"),
        (b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400, "Content-Length"),
        (b"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400, "chunked"),
        (
            b"POST /v1/pipelines/PNG HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nx\r\n",
            400,
            "chunk",
        ),
        (b"GET / HTTP/1.1\r\n" + b"Cookie: a\r\n" * 4000, 431, "headers"),
    ],
    ids=range(6),
)
def test_a_malformed_request_is_answered_and_ends_its_connection(served, text, status, words):
    with served.connect() as client:
        client.send(text)
        assert client.answer().refuses(status, words)
        assert client.ended()


def test_one_connection_carries_many_requests_even_sent_ahead(served):
    with served.connect() as client:
        client.post("pixels", PHOTO)
        client.send(b"\r\nHEAD / HTTP/1.1\r\n\r\n")
        client.post("pixels", b"no image")
        client.post("pixels", PHOTO, headers="Connection: close\r\n")
        assert has_pixels_of(client.answer())
        length = int(client.answer(with_body=False).headers["content-length"])
        assert length == len(curl(served.url).body)
        assert client.answer().status == 400
        assert has_pixels_of(client.answer())
        assert client.ended()


def test_the_list_and_the_page_keep_descriptions_as_text(served):
    listed = {
        p["name"]: p for p in json.loads(curl(f"{served.url}/v1/pipelines").body)["pipelines"]
    }
    assert listed["pixels"]["description"] == MARKUP
    tensor = {"name": "tensor", "dtype": "FLOAT32", "shape": [3, 224, 224], "image_file": False}
    assert listed["imagenet"]["outputs"] == [tensor]

    page = curl(f"{served.url}/?from=bookmark")
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    embedded = re.search(r'id="pipelines">([^<]*)</script>', page.body.decode())[1]
    assert json.loads(embedded)["pipelines"] == list(listed.values())


def test_requests_are_counted_and_logged(served):
    series = [
        ("requests_total", 'code="OK"'),
        ("requests_total", 'code="NOT_FOUND"'),
        ("http_responses_total", 'status="200"'),
        ("http_responses_total", 'status="404"'),
        ("bytes_total", "received"),
        ("bytes_total", "sent"),
    ]

    def counts():
        return np.array([served.metric(f"pixmill_{name}", label) for name, label in series])

    before = counts()
    answer = served.post("pixels", PHOTO, "-H", "X-Request-Id: order-17")
    served.post("%0aFORGED", PHOTO)
    assert curl(f"{served.url}/readyz").body == b"ready\n"
    assert (counts() - before).tolist() == [1, 1, 2, 1, len(PHOTO), len(answer.body)]
    assert 'request "order-17" took' in served.log()
    assert r'HTTP "POST" "/v1/pipelines/\nFORGED" from 127.0.0.1: 404' in served.log()
    assert "FORGED" not in served.get("/metrics")


def test_the_metrics_port_has_only_its_own_pages_and_idle_clients_do_not_block_it(served):
    with contextlib.ExitStack() as idle:
        for _ in range(20):
            idle.enter_context(Socket(served.http)).send(b"GET /hea")
        answer = curl(f"http://{served.http}/healthz?a=b", "--max-time", 4)
    assert (answer.body, answer.headers["connection"]) == (b"ok\n", "close")
    assert answer.headers["content-type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert curl(f"http://{served.http}/v1/pipelines/pixels", body=PHOTO).status == 404

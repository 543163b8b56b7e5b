"""An error has the id under which the daemon logged its request."""

import pickle

import pixmill
import pytest
from harness import Daemon, closed_port

TOO_WIDE = pixmill.Input().crop(9999, 1)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    (folder / "typo.json").write_text('{"format_version": 1, "stepz": []}')
    with Daemon(log_rate=100, pipelines=folder, allow_shared_memory="true") as running:
        yield running


def assert_is_logged(error, daemon):
    assert str(error).endswith(f" (request {error.request_id})")
    assert str(error).count("(request ") == 1
    lines = [line for line in daemon.log().splitlines() if f'"{error.request_id}"' in line]
    assert f'status="{error.code}"' in lines[-1]


@pytest.mark.parametrize(
    "call",
    [
        lambda client, image: client.run(TOO_WIDE, image),
        lambda client, image: client.execute(TOO_WIDE, image, id="not for a header\n"),
        lambda client, image: client.run(pixmill.Input().flip(), __file__),
        lambda client, image: client.batch("absent", [image]),
        lambda client, image: client.probe(b"no photo"),
    ],
)
def test_each_call_sends_one(call, client, daemon, image):
    with pytest.raises(pixmill.Error) as failure:
        call(client, image)
    assert_is_logged(failure.value, daemon)
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)


def test_a_batch_that_learns_its_size_is_no_failure(client, daemon, image):
    before = daemon.metric("pixmill_requests_total")
    assert client.batch(pixmill.Input().flip(vertical=True), [image] * 4).transport == "host"
    assert daemon.metric("pixmill_requests_total") == before + 1
    assert "the batch needs" not in daemon.log()


def test_the_caller_may_choose_it(client, daemon, image):
    with pytest.raises(pixmill.BadRequest) as failure:
        client.execute(TOO_WIDE, image, id="order-17")
    assert failure.value.request_id == "order-17"
    assert_is_logged(failure.value, daemon)


def test_each_item_of_a_map_has_its_own(client, daemon, image):
    errors = [item.error for item in client.map(TOO_WIDE, [image] * 20)]
    assert len({error.request_id for error in errors}) == 20
    for error in errors:
        assert_is_logged(error, daemon)


def test_there_is_none_without_a_daemon():
    with closed_port() as address, pytest.raises(pixmill.Unavailable) as failure:
        pixmill.Client(address, retry_seconds=0).describe()
    assert failure.value.request_id is None


def test_a_broken_pipelines_fault_reaches_the_client(client, image):
    assert "did you mean steps" in client.describe().broken_pipelines["typo"]
    with pytest.raises(pixmill.UnknownPipeline, match="did you mean steps"):
        client.run("typo", image)

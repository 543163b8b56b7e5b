"""A broken pipeline is found before it serves, and a new replica need not compile."""

import pytest
from harness import BUILD, Daemon, closed_port, execute, failed_start, pixmill
from pipeline_files import reload, write_adder

TYPO = '{"format_version": 1,\n "stepz": []}'
FAULT = "typo.json:2:"


def check(*flags, cache=BUILD / "tests/cache"):
    return execute(BUILD / "bin/pixmilld", "--check", "--cache-dir", cache, *flags)


def test_a_check_passes_beside_a_daemon_and_leaves_it_the_kernels(tmp_path):
    write_adder(tmp_path, "adder", 2)
    with closed_port() as taken:
        flags = ["--pipelines", tmp_path, "--listen", taken, "--metrics-listen", taken]
        done = check(*flags, cache=tmp_path / "cache")
    assert done.returncode == 0, done.stderr
    with Daemon(pipelines=tmp_path, strict_pipelines=True, cache_dir=tmp_path / "cache") as daemon:
        assert daemon.metric("pixmill_program_builds_total", "compiled") == 0
        assert daemon.metric("pixmill_program_builds_total", "loaded") > 0


def test_a_check_names_the_fault_of_every_file(tmp_path):
    write_adder(tmp_path, "adder", 2)
    write_adder(tmp_path, "lacking", 2)
    (tmp_path / "lacking.npy").unlink()
    (tmp_path / "typo.json").write_text(TYPO)
    (tmp_path / "no name.json").write_text("{}")
    done = check("--pipelines", tmp_path)
    assert done.returncode == 1
    assert all(text in done.stderr for text in (FAULT, "did you mean steps", "lacking.npy"))
    assert done.stderr.endswith('"lacking.json", "no name.json", "typo.json"\n')


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        ([], 2, "--pipelines"),
        (["--pipelines=absent"], 1, "cannot list"),
        (["--pipelines=empty"], 1, "has no NAME.json"),
        (["--pipelines=.", "--token-file=absent"], 1, "--token-file"),
    ],
)
def test_a_check_fails_for_the_wrong_files(flags, status, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_adder(tmp_path, "adder", 2)
    (tmp_path / "empty").mkdir()
    done = check(*flags)
    assert (done.returncode, complaint in done.stderr) == (status, True), done.stderr


def test_only_the_start_is_strict(tmp_path):
    write_adder(tmp_path, "typo", 2)
    with Daemon(pipelines=tmp_path, strict_pipelines=True) as daemon:
        (tmp_path / "typo.json").write_text(TYPO)
        assert "its last good version serves" in reload(daemon)
        assert daemon.ready()
    log = failed_start("--pipelines", tmp_path, "--strict-pipelines")
    assert FAULT in log and "is ready" not in log


def test_the_command_says_why_a_pipeline_is_missing(tmp_path):
    (tmp_path / "typo.json").write_text(TYPO)
    (tmp_path / "latin.json").write_bytes(b'{"format_version": 1, "caf\xe9": 1}')
    with Daemon(pipelines=tmp_path) as daemon:
        for name, words in {"typo": FAULT, "other": "files are broken"}.items():
            done = pixmill("run", daemon.address, "--pipeline", name, "-i", "x.npy", "-o", "y.npy")
            assert (done.returncode, words in done.stderr) == (2, True), done.stderr
            assert "--pipelines DIR" not in done.stderr
        info = pixmill("info", daemon.address).stdout
        assert FAULT in info and "latin.json:1:" in info

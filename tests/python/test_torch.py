"""With PyTorch, and where there is one a real GPU."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pixmill
import pytest
import references
from batch_support import LARGE, SMALL, assert_same, rows_of, with_pixmill
from conftest import ROOT
from harness import free_addresses
from PIL import Image

torch = pytest.importorskip("torch")

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA")
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


@on_both
def test_tensors_share_the_batchs_memory(client, photos, device):
    batch = client.batch(LARGE, [b"junk", *photos], device=torch.device(device))
    assert batch.transport == {"cpu": "host", "cuda": "device"}[device]
    x = torch.from_dlpack(batch.array)
    assert (x.device.type, x.is_contiguous()) == (device, True)
    assert x.data_ptr() == torch.from_dlpack(batch.array).data_ptr()
    expected = rows_of(client, LARGE, photos)
    assert_same(x.cpu().numpy(), expected)
    x += 1
    flip = pixmill.Input().flip()
    for sources in (batch.array, x.clone()):
        flipped = torch.from_dlpack(client.batch(flip, sources, device=device).array)
        assert_same(flipped.cpu().numpy(), expected[:, :, ::-1] + 1)
    empty = torch.from_dlpack(client.batch(LARGE, [b"junk"], device=device).array)
    assert (empty.shape, empty.device.type) == ((0, 256, 256, 3), device)


@on_both
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int64, torch.bool])
def test_types(client, device, dtype):
    if dtype is torch.bool and device == "cpu" and np.lib.NumpyVersion(np.__version__) < "1.25.0":
        pytest.skip("this NumPy does not export bool")
    values = torch.arange(-300.0, 300.0).reshape(4, 10, 15)
    x = torch.from_dlpack(client.batch(pixmill.Input().convert(dtype), values, device).array)
    assert x.dtype == dtype
    assert torch.equal(x.cpu(), values.to(dtype))
    back = client.batch(pixmill.Input().convert("float32"), x).array
    assert_same(back, values.to(dtype).float().numpy())


@needs_cuda
@pytest.mark.parametrize("way", ["device", "old driver", "host", "inline"])
@pytest.mark.filterwarnings("ignore:pixmill's batches reach")
def test_a_consumer_on_its_own_stream(photos, way, monkeypatch):
    """The stream reads each batch long after Python has dropped it."""
    gpu = pixmill._cuda.gpu_named("cuda")
    if way == "old driver":
        monkeypatch.setattr(gpu, "has_fences", False)
    if way == "host":
        monkeypatch.setattr(gpu, "uuid", b"another machine.")
    with pixmill.local(*["--allow-shared-memory=false"] * (way == "inline")) as client:
        expected = torch.from_numpy(rows_of(client, LARGE, photos))
        results = torch.zeros((len(photos) * 10, *expected.shape[1:]), device="cuda")
        stream, order, addresses = torch.cuda.Stream(), [], set()
        torch.cuda.synchronize()
        for batch in pixmill.Loader(LARGE, photos * 10, 2, shuffle=True, client=client):
            assert batch.transport == way.replace("old driver", "device")
            with torch.cuda.stream(stream):
                x = torch.from_dlpack(batch.array)
                torch.cuda._sleep(20_000_000)
                results[len(order) :][:2] = x
            order += (batch.indices % 12).tolist()
            addresses.add(x.data_ptr())
    stream.synchronize()
    assert torch.equal(results.cpu(), expected[order])
    assert len(addresses) <= 16


@needs_cuda
def test_kept_tensors_stay_right_and_are_freed(client, photos):
    expected = torch.from_numpy(rows_of(client, LARGE, photos)).cuda()
    with pixmill.Loader(LARGE, photos * 50, 2, client=client) as loader:
        kept = [torch.from_dlpack(batch.array) for batch in loader]
    assert len(kept) > client.describe().limits["max-regions"]
    assert all(torch.equal(x, expected[2 * i % 12 :][:2]) for i, x in enumerate(kept))
    address = kept[0].data_ptr()
    del kept
    loader.close()
    with pytest.raises(pixmill.FailedPrecondition):
        pixmill._cuda.gpu_at(address)


@needs_cuda
def test_prefetching_does_not_break_a_graph_capture(client, photos):
    expected = torch.from_numpy(rows_of(client, LARGE, photos)).cuda()
    static, graph = torch.zeros_like(expected), torch.cuda.CUDAGraph()
    for number, batch in enumerate(pixmill.Loader(LARGE, photos * 12, 12, client=client)):
        static.copy_(torch.from_dlpack(batch.array))
        if number % 4 == 0:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                for _ in range(2000):  # Long enough for the loader's threads to be at work.
                    doubled = static * 2
        graph.replay()
        assert torch.equal(doubled, expected * 2)


RANK = """
import sys, pixmill, torch, torch.distributed as dist
dist.init_process_group("gloo")
device, *photos = sys.argv[1:]
work = pixmill.Input().resize(16, 12, filter="linear").normalize(scale=1 / 255).transpose(2, 0, 1)
rows = torch.zeros(len(photos), 3, 12, 16)
with pixmill.Loader(work, photos, 4, device=device, shuffle=True) as loader:
    for batch in loader:
        mine = torch.zeros_like(rows)
        mine[batch.indices] = torch.from_dlpack(batch.array).cpu()
        dist.all_reduce(mine)  # It would hang if a rank had fewer batches.
        rows += mine
torch.save(rows, f"rows{dist.get_rank()}.pt")
dist.destroy_process_group()
"""


@on_both
def test_two_ranks_under_torchrun(client, photos, device, tmp_path):
    (tmp_path / "rank.py").write_text(RANK)
    host, port = free_addresses()[0].split(":")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += [f"--master-addr={host}", f"--master-port={port}"]
    environment = with_pixmill() | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [*torchrun, "rank.py", device, *photos[:9]]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True, timeout=240)
    for rank in range(2):
        rows = torch.load(tmp_path / f"rows{rank}.pt").numpy()
        assert_same(rows, rows_of(client, SMALL, photos[:9]))


def replayed(file, draws):
    """What Pillow makes of a random_resized_crop(224) and a random_flip()."""
    window, flip = draws
    crop = window.ran[0]["crop"]
    x, y = crop.get("x", 0), crop.get("y", 0)
    photo = Image.open(file).crop((x, y, x + crop["width"], y + crop["height"]))
    # Across first, which is the default pass_order, even where Pillow 13 would go down first.
    photo = photo.resize((224, photo.height), Image.BILINEAR)
    pixels = np.asarray(photo.resize((224, 224), Image.BILINEAR))
    return references.normalized(pixels[:, ::-1] if flip.ran[0]["flip"] else pixels)


def test_train_resnet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["train_resnet.py", *arguments])
        variables = runpy.run_path(str(ROOT / "examples/train_resnet.py"), run_name="__main__")
        variables["loader"].close()
        return variables

    variables = run()
    assert variables["losses"][-1] < variables["losses"][0] / 2
    assert variables["batch"].transport == ("device" if torch.cuda.is_available() else "host")
    work, paths = variables["preprocess"], variables["paths"]
    with pixmill.Loader(work, paths, len(paths), device="cpu", draws=True) as again:
        again.set_epoch(variables["epoch"])
        [draws] = [batch.draws for batch in again]
    for index, row in zip(variables["batch"].indices, variables["x"].cpu(), strict=True):
        np.testing.assert_allclose(row, replayed(paths[index], draws[index]), atol=1e-5)
    Path("pictures/discs/0.jpg").write_bytes(b"damaged")
    with pytest.warns(RuntimeWarning, match="discs/0.jpg"):
        run("pictures", "1")
    assert "over 23 photos" in capsys.readouterr().out
    assert torch.load("resnet18.pt")["fc.bias"].shape == (3,)

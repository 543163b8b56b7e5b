"""AsyncClient shares Client's code, so these are about how it waits."""

import asyncio

import pixmill
import pytest
from harness import closed_port
from numpy.testing import assert_array_equal
from stand_in import StandIn, eventually, failure

TURN = pixmill.Input().transpose()


def test_both_clients_have_the_same_calls():
    blocking, awaiting = (
        {name for name in dir(kind) if not name.startswith("_")}
        for kind in (pixmill.Client, pixmill.AsyncClient)
    )
    assert blocking == awaiting


def test_calls_run_together(daemon, image, png):
    async def sources():
        yield png
        yield b"no image"

    async def main():
        async with pixmill.AsyncClient(daemon.address) as client:
            results = await asyncio.gather(*(client.transpose(image + i) for i in range(50)))
            for i, result in enumerate(results):
                assert_array_equal(result, (image + i).swapaxes(0, 1))
            held = await client.upload(image)
            assert_array_equal(await client.download(held), image)
            await client.release(held)
            with pytest.raises(pixmill.UnknownHandle):
                await client.download(held)
            good, bad = [item async for item in client.map(TURN, sources())]
            assert_array_equal(good.array, image.swapaxes(0, 1))
            assert isinstance(bad.error, pixmill.BadImage)

    asyncio.run(main())


def test_the_loop_runs_on_while_a_call_waits_and_cancelling_reaches_the_daemon():
    async def main(daemon):
        async with pixmill.AsyncClient(daemon.address) as client:
            task = asyncio.create_task(client.run(TURN, [1]))
            await asyncio.to_thread(eventually, lambda: daemon.requests)
            assert await client.run(TURN, [2]) == [2]
            task.cancel()
            await asyncio.to_thread(eventually, lambda: daemon.hang_ups == 1)
        with closed_port() as address, pytest.raises(pixmill.Unavailable):
            await pixmill.AsyncClient(address, retry_seconds=0).describe()

    with StandIn("hang", failure("RESOURCE_EXHAUSTED", retry_after_ms=10)) as daemon:
        asyncio.run(main(daemon))


def test_the_blocking_client_works_inside_a_loop_as_in_a_notebook(client, image):
    async def main():
        return [item.array for item in client.map(TURN, [image, image])]

    assert_array_equal(asyncio.run(main()), [image.swapaxes(0, 1)] * 2)

"""AsyncClient shares Client's code, so these are about how it waits."""

import asyncio
import contextlib
import itertools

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


def with_client(daemon, main):
    async def run():
        async with pixmill.AsyncClient(daemon.address) as client:
            await asyncio.wait_for(main(client), 60)  # Only a hang takes this long.
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(run())


def test_a_producer_that_waits_for_its_result_gets_it(daemon, image, png):
    async def main(client):
        queue, tasks, arrays = asyncio.Queue(), set(), []

        async def sources():
            while len(arrays) < 4:
                tasks.add(asyncio.current_task())
                yield await queue.get()

        queue.put_nowait(png)
        async with contextlib.aclosing(client.map(TURN, sources())) as items:
            for _ in range(4):
                arrays.append((await anext(items)).array)
                queue.put_nowait(arrays[-1])
        assert_array_equal(arrays[-1], image)
        assert len(tasks) == 1

    with_client(daemon, main)


@pytest.mark.parametrize("stubborn", [False, True])
def test_an_item_times_out_while_the_sources_wait_and_leaving_ends_their_wait(stubborn):
    cancelled = []

    async def sources():
        yield [1]
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.append(True)
            if not stubborn:
                raise
        yield [2]

    async def main(client):
        async with contextlib.aclosing(client.map(TURN, sources(), timeout=0.2)) as items:
            assert isinstance((await anext(items)).error, pixmill.DeadlineExceeded)
            assert not cancelled
        assert cancelled

    with StandIn("hang") as daemon:
        with_client(daemon, main)


def test_async_sources_are_read_within_the_window_and_their_error_is_raised(daemon):
    async def main(client):
        yielded = 0

        async def sources():
            for taken in itertools.count(1):
                assert taken - yielded <= 5
                if taken > 100:
                    raise KeyError("of the sources")
                yield [[taken]]

        with pytest.raises(KeyError, match="of the sources"):
            async for item in client.map(TURN, sources(), window=5):
                await asyncio.sleep(0)
                yielded += 1
                assert item.array == [[yielded]]
        assert yielded == 100

    with_client(daemon, main)

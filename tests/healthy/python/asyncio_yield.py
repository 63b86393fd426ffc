"""A coroutine yields to the event loop until a sleeping task is done.

Weak point: the deadline lies in the event loop's heap, and each pass reads the clock and polls.
"""

import asyncio


async def main() -> None:
    task = asyncio.create_task(asyncio.sleep(30))
    turns = 0
    print("ready", flush=True)
    while not task.done():
        turns += 1
        await asyncio.sleep(0)
    print(turns)


asyncio.run(main())

"""The workers of one fit, and the rebuilding of what a lost one held.

Rows stay in a worker's own memory, where Dask neither moves nor spills them. An actor in each
worker passes messages to them, straight from the client.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
from distributed import KilledWorker, get_worker

from .._core import Holder, serve
from ._partitions import workers

# Seconds between looks at whether a silent worker is still there, and to wait for a new one.
_POLL, _WAIT_FOR_WORKERS = 0.25, 15
_MOST_LOSSES_IN_A_ROW = 3


class Piece(NamedTuple):
    """A function that makes a `Holder` of some delayed arguments, and its number of rows."""

    make: Callable[..., Holder]
    arguments: tuple[Any, ...]
    rows: int


class Agent:
    """Holds pieces in a worker, for as long as the client holds the actor."""

    def __init__(self) -> None:
        self.threads = get_worker().state.nthreads
        self.holders: dict[int, Holder] = {}

    def serve(self, message: bytes, pieces: list[int]) -> bytes:
        return serve([self.holders[number] for number in pieces], message, False, self.threads)


def _deliver(
    agents: dict[str, str], number: int, log: list[bytes], make: Any, *arguments: Any
) -> str | None:
    """Make a holder, bring it up to date, and give it to this worker's agent if there is one."""
    worker = get_worker()
    if (agent := worker.state.actors.get(agents.get(worker.address, ""))) is None:
        return None
    holder = make(*arguments)
    for message in log:
        serve([holder], message, True, 1)
    agent.holders[number] = holder
    return str(worker.address)


class _Lost(Exception):
    """A worker has gone."""


class Crew:
    def __init__(self, client: Any, pieces: list[Piece]) -> None:
        self.client, self.pieces = client, pieces
        # By address: each agent's future and actor, and the pieces that it holds.
        self.agents: dict[str, tuple[Any, Any]] = {}
        self.held: dict[str, list[int]] = {}
        # Every message that has been answered.
        self.log: list[bytes] = []

    def close(self) -> None:
        self.client.cancel([future for future, _ in self.agents.values()])

    def exchange(self, message: bytes) -> list[bytes]:
        """Get an answer to a message for every piece, once."""
        answers, waiting = [], set(range(len(self.pieces)))
        for _ in range(_MOST_LOSSES_IN_A_ROW + 1):
            self._place()
            asked = {address: [*waiting.intersection(own)] for address, own in self.held.items()}
            calls = [
                (address, self._ask(address, message, own)) for address, own in asked.items() if own
            ]
            for address, call in calls:
                try:
                    answers.append(self._await(address, call))
                    waiting.difference_update(asked[address])
                except _Lost:
                    self._forget(address)
            # What a lost worker had already answered for is rebuilt with the next message.
            if not waiting:
                self.log.append(message)
                return answers
        raise RuntimeError("workers keep dying: give them more memory, or add some")

    def _ask(self, address: str, message: bytes, pieces: list[int]) -> Any:
        try:
            return self.agents[address][1].serve(message, pieces)
        except (RuntimeError, ValueError):
            # Dask refuses to call an actor that it knows to be lost.
            return None

    def _await(self, address: str, future: Any) -> Any:
        while future is not None:
            try:
                return future.result(timeout=_POLL)
            except TimeoutError:
                if address not in self.client.nthreads():
                    break
            except (OSError, KilledWorker):
                break
            except Exception:
                if address in self.client.nthreads():
                    raise
                break
        raise _Lost

    def _forget(self, address: str) -> None:
        self.held.pop(address, None)
        if agent := self.agents.pop(address, None):
            agent[0].cancel()

    def _place(self) -> None:
        """Give each piece that has no worker to the one with fewest rows."""
        for _ in range(_MOST_LOSSES_IN_A_ROW + 1):
            if sum(map(len, self.held.values())) == len(self.pieces):
                return
            self._hire()
            homeless = set(range(len(self.pieces))).difference(*self.held.values())
            loads = {
                address: sum(self.pieces[at].rows for at in own)
                for address, own in self.held.items()
            }
            plan: dict[str, list[int]] = {}
            for number in sorted(homeless, key=lambda at: -self.pieces[at].rows) if loads else ():
                address = min(loads, key=loads.__getitem__)
                loads[address] += self.pieces[number].rows
                plan.setdefault(address, []).append(number)
            for number, future in self._build(plan):
                if (address := future.result()) in self.held:
                    self.held[address].append(number)
        raise RuntimeError("workers keep dying as they read X: give them more memory, or add some")

    def _build(self, plan: dict[str, list[int]]) -> list[tuple[int, Any]]:
        keys = {address: future.key for address, (future, _) in self.agents.items()}
        keys, log = (dask.delayed(each, traverse=False) for each in (keys, self.log))
        futures: list[tuple[int, Any]] = []
        for address, numbers in plan.items():
            tasks = [
                dask.delayed(_deliver)(
                    keys, at, log, self.pieces[at].make, *self.pieces[at].arguments
                )
                for at in numbers
            ]
            futures += zip(
                numbers,
                self.client.compute(tasks, workers=[address], allow_other_workers=True),
                strict=True,
            )
        return futures

    def _hire(self) -> None:
        """Forget the workers that have gone, and put an agent in each new one."""
        deadline = time.monotonic() + _WAIT_FOR_WORKERS
        while not self.client.nthreads() and time.monotonic() < deadline:
            time.sleep(_POLL)
        present = workers(self.client)
        for address in self.agents.keys() - present.keys():
            self._forget(address)
        new = [address for address in present if address not in self.agents]
        futures = [
            self.client.submit(Agent, actor=True, workers=[address], pure=False) for address in new
        ]
        for address, future in zip(new, futures, strict=True):
            try:
                self.agents[address], self.held[address] = (
                    (future, self._await(address, future)),
                    [],
                )
            except _Lost:
                future.cancel()

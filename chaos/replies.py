"""Redis runs an operation, and the connection breaks before the reply, so the caller sends it again."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import cycle
from random import Random
from typing import Any

from chaos.bait import Bait
from chaos.network import Call, Command, Link
from chaos.scopes import Scope
from chaos.violations import eventually, refusals_violate, require
from tests.support.rig import QUEUES

Wanted = Callable[[Call, Any], bool]

_ALWAYS = ("caller", "operator")  # the links that lose the first reply to every call


class ReplyLoser:
    """Decides which replies are lost: those that a fault wants, and the first of every operation."""

    def __init__(self) -> None:
        self.lost = Counter[str]()  # by operation
        self.used = defaultdict[str, set[str]](set)  # the operations that each role has used lately
        self._unanswered: set[tuple[Link, Command]] = set()
        self._wanted: Wanted | None = None
        self._struck: tuple[Link, Command] | None = None
        self._answers: list[Any] = []
        self._lock = threading.Lock()

    def __call__(self, call: Call, answer: Any) -> bool:
        sent = call.link, call.command
        with self._lock:
            self.used[call.link.role].add(call.operation)
            if sent in self._unanswered:
                self._unanswered.remove(sent)
                if sent == self._struck:
                    self._answers.append(answer)
                return False
            if self._wanted and self._wanted(call, answer):
                self._wanted, self._struck, self._answers = None, sent, [answer]
            elif self.lost[call.operation] and call.link.role not in _ALWAYS:
                return False
            self._unanswered.add(sent)
            self.lost[call.operation] += 1
            return True

    def lose(self, wanted: Wanted, provoke: Callable[[], object]) -> list[Any]:
        """Lose one wanted reply. Returns that answer, and the one to the call that was sent again."""
        with self._lock:
            self._wanted, self._struck, self._answers = wanted, None, []
        provoke()
        eventually("a call to lose its reply and be sent again", lambda: len(self._answers) > 1)
        return self._answers[:2]


class LostReplies:
    """`caller` is a scope whose client loses the first reply to each of its calls."""

    def __init__(self, loser: ReplyLoser, bait: Bait, caller: Scope, random: Random) -> None:
        self._loser, self._bait, self._caller, self._random = loser, bait, caller, random
        self._claimers, self._committers = cycle(QUEUES), cycle(QUEUES)
        self._actions = cycle(random.sample(list(caller.actions), len(caller.actions)))
        self.round = [
            *[self.lose_claim_reply, self.lose_commit_reply] * len(QUEUES),
            *[self.lose_worker_reply] * 6,
            *[self.lose_client_replies] * len(caller.actions),
        ]

    def lose_claim_reply(self) -> None:
        """The worker must be given the same work again, or that work would wait for its lease to lapse."""
        queue, epoch = next(self._claimers), self._bait.epoch
        first, again = self._lose(
            queue, lambda call, answer: call.operation.endswith(".claim") and epoch in str(answer)
        )
        # A slice is put back and measured out again, so it may end sooner. The rest waits under no lease.
        has_it = epoch in str(again) or (queue in ("embed", "bulk") and any(item in first for item in again))
        require(has_it, "resends", f"a claim on {queue} that was sent again lost its work")

    def lose_commit_reply(self) -> None:
        queue = next(self._committers)
        first, again = self._lose(queue, lambda call, _: self._bait.is_commit(call))
        require(first == again, "resends", f"a commit on {queue} was answered {first}, and then {again}")

    def lose_worker_reply(self) -> None:
        """Of any operation that the queue's workers use. If the work ends without it, of their next call."""
        queue, done = self._random.choice(QUEUES), threading.Event()
        operation = self._random.choice(sorted(self._loser.used.pop(queue, {"sweep.sweep"})))

        def work() -> None:
            self._bait.give_work(queue)
            eventually(f"work on {queue}", self._bait.is_done)
            done.set()

        self._loser.lose(
            lambda call, _: call.link.role == queue and (call.operation == operation or done.is_set()), work
        )

    @refusals_violate("resends")
    def lose_client_replies(self) -> None:
        """The scope checks each result against its model, as it does without a fault."""
        while not self._caller.live_facts():  # So that every action has something to act on.
            self._caller.add()
        next(self._actions)()
        eventually("the caller's turns", self._caller.collect)

    def _lose(self, queue: str, wanted: Wanted) -> list[Any]:
        answers = self._loser.lose(
            lambda call, answer: call.link.role == queue and wanted(call, answer),
            lambda: self._bait.give_work(queue),
        )
        eventually(f"work on {queue} after a lost reply", self._bait.is_done)
        return answers

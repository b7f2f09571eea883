import itertools
import time
from datetime import UTC, datetime, timedelta

import pytest

from recallq import Document, Fact, Skill
from tests.support.store_steps import before_call


def listed(client, limit=3, **filters):
    ids, cursor = [], None
    while True:
        page, cursor = client.store.memories.page("alice", cursor, limit, **filters)
        ids += [memory.id for memory in page]
        if not cursor:
            return ids


@pytest.mark.parametrize("change", [{"text": "edited"}, {"created_at": "2999-01-01T00:00Z"}, {"id": None}])
def test_each_memory_comes_once_while_the_loop_writes(client, change):
    client.remember("alice", [Fact(id=str(n), text=f"fact {n}") for n in range(7)])
    seen, cursor = [], None
    while len(seen) < 20 and (cursor or not seen):
        page, cursor = client.memory_page("alice", cursor, limit=2)
        seen += [memory.id for memory in page]
        client.remember("alice", [dict(memory) | change for memory in page])
    assert seen == list("0123456")


def test_the_order_is_that_of_created_at_and_then_of_writing(client):
    years = {"c": 1970, "a": 1, "f": 9999, "d": 1970, "b": 1969, "e": 1970}
    client.remember(
        "alice",
        [Fact(id=id, text=id, created_at=datetime(year, 1, 1, tzinfo=UTC)) for id, year in years.items()],
    )
    assert listed(client) == list("abcdef")
    assert listed(client, newest_first=True) == list("fedcba")


def test_filters_and_counts_agree_across_many_calls(client):
    client.remember(
        "alice", [Fact(id=str(n), text='"rare"', tags=["rare"] * (n % 1100 == 0)) for n in range(2300)]
    )
    soon = datetime.now(UTC) + timedelta(seconds=0.01)
    client.remember(
        "alice",
        [
            Skill(name="skill", description="d", tags=["other", "rare"]),
            Document(id="document", text="t", tags=["other"]),
            Fact(id="expired", text="t", tags=["rare"], expires_at=soon),
        ],
    )
    time.sleep(0.02)
    assert listed(client, tags=["rare"]) == ["0", "1100", "2200", "skill"]
    assert listed(client, tags=["rare", "other"], kind="document") == ["document"]
    for kind, tags in itertools.product([None, "fact", "skill"], [[], ["rare"]]):
        expected = len(listed(client, 1000, kind=kind, tags=tags, newest_first=True))
        assert client.store.memories.count("alice", kind, tags) == expected
    assert [client.store.memories.count(scope) for scope in ("alice", "bob")] == [2302, 0]


def test_a_long_document_that_is_edited_while_it_is_read_comes_whole(client):
    old, new = (Document(id="d", text=letter * 1_200_000) for letter in "žř")
    client.remember("alice", [old])
    assert client.get("alice", "d") == old
    with before_call("listing.text", lambda: client.remember("alice", [new]), number=2):
        assert list(client.memories("alice")) == [new]

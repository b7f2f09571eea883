import re
from pathlib import Path

import pytest

import recallq.store
from recallq import Fact, StoreError


def test_a_failure_inside_redis_is_its_own_error_and_names_the_line(client, server):
    server.redis.set("recallq:epochs", "not a hash")
    with pytest.raises(StoreError, match="WRONGTYPE") as failure:
        client.remember("alice", [Fact(text="Alice keeps bees.")])
    name, line = re.search(r"at (\w+\.lua):(\d+)", str(failure.value)).groups()
    source = Path(recallq.store.__file__).with_name("lua") / name
    assert "keys.epochs()" in source.read_text().splitlines()[int(line) - 1]
    server.redis.delete("recallq:epochs")

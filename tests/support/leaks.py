"""The check that erasing every scope leaves nothing behind, for the tests and the chaos harness."""

import re

# What may stay once every scope is erased and no turn is kept: nothing that grows with use.
_PERMANENT = re.compile(
    r"_kombu\.binding.*|recallq\.(embed|rerank|search|bulk)|"
    r"recallq:(format|version|counts|state|profiles|recorded|references|workers|audit:.*|\w+:latencies)|"
    r"recallq:(r:\d+:)?\w+:leases|recallq:r:\d+:walk"
)


def erase_and_check_for_leaks(client, server):
    for scope in list(client.scopes()):
        client.erase(scope)
    keys = [key.decode() for key in server.redis.scan_iter(count=1000) if server.redis.ttl(key) == -1]
    leaked = [key for key in keys if not _PERMANENT.fullmatch(key)]
    assert not leaked, f"these keys have leaked: {leaked}"
    status = client.store.status()
    counts = [status.memories, status.documents, status.document_bytes, *status.embedded.values()]
    assert not any(counts), f"some counts are not back at zero: {counts}"

"""What Redis and the logs must hold, and must not."""

from collections.abc import Sequence

from chaos.cluster import Cluster
from chaos.scopes import Scope
from chaos.texts import markers_in
from chaos.violations import eventually, refusals_violate, require
from tests.support.checks import assert_vectors_are_fresh
from tests.support.leaks import erase_and_check_for_leaks

# A vector holds no marker, so it is traced by its version. In Lua, because writes go on meanwhile.
_ORPHANS = """
local orphans = {}
for _, key in ipairs(redis.call('KEYS', 'recallq:r:*')) do
  local epoch, part, version = key:match('^recallq:r:%d+:(%x+):(%a+):?(%d*)$')
  local versions = (part == 'vectors' or part == 'documents') and redis.call('HKEYS', key) or { version }
  for _, version in ipairs(versions) do
    if version ~= '' and redis.call('HEXISTS', 'recallq:s:' .. epoch .. ':records', version) == 0
      and not redis.call('ZSCORE', 'recallq:s:' .. epoch .. ':documents', version) then
      table.insert(orphans, key)
    end
  end
end
return orphans
"""


def check_running(cluster: Cluster, scopes: Sequence[Scope]) -> None:
    """What holds at every moment."""
    gone = set[str]().union(*(scope.gone for scope in scopes))
    holding = [key for key, value in cluster.server.dump().items() if markers_in((key, value)) & gone]
    require(not holding, "forgotten", f"text is left in {holding}")
    orphans = cluster.server.redis.eval(_ORPHANS, 0)
    require(not orphans, "forgotten", f"vectors are left in {orphans}")
    require(not (parked := cluster.store.vectors.parked()), "acknowledged", f"good input is parked: {parked}")
    for worker in cluster.deployment.workers:
        require(not markers_in(worker.log), "logs", f"a {worker.queue} worker logged a user's text")
        crashes = [line for line in worker.log.splitlines() if '"celery.app.trace"' in line]
        require(not crashes, "logs", f"a task raised an unexpected exception: {crashes[:1]}")


def check_settled(cluster: Cluster, scopes: Sequence[Scope]) -> int:
    """What holds once the traffic has stopped. Returns how many vectors it checked."""
    store = cluster.store
    eventually("empty queues", lambda: not any(queue.backlog for queue in store.status().queues.values()))
    for scope in scopes:
        scope.compare()
        require(scope.collect(), "turns", f"{scope.name} has a pending turn that is in no queue")
    check_running(cluster, scopes)
    status, total = store.status(), sum(len(scope.memories) for scope in scopes)
    require(status.memories == total, "counts", f"{total} memories are counted as {status.memories}")
    for slot in status.state.live:
        embedded = status.embedded[slot.generation]
        require(embedded == total, "counts", f"{embedded} of {total} are counted as embedded in {slot.name}")
    with refusals_violate("vectors"):
        return sum(assert_vectors_are_fresh(cluster.deployment.client, slot) for slot in status.state.live)


def check_erased(cluster: Cluster) -> None:
    """Erase every scope. No text may be left, and no key that would stay for ever."""
    cluster.store.revisions.finish_dropping()
    with refusals_violate("counts"):
        erase_and_check_for_leaks(cluster.deployment.client, cluster.server)
    holding = [key for key, value in cluster.server.dump().items() if markers_in((key, value))]
    require(not holding, "forgotten", f"text is left in {holding}")

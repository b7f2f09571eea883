-- Every key of the store. `keys.records(epoch)` fills in the template of that name, after the prefix.
--
-- No key holds a scope or an id. A scope's keys lie under its random epoch, a revision's under the
-- generation that it got when it became live, and a memory is known by its version.

local TEMPLATES = {
  -- The deployment
  format = 'format', -- the store's format
  upgrade = 'upgrade', -- how far the upgrade from format 1 has come
  version = 'version', -- the last version that was given out
  counts = 'counts', -- hash: see counts.lua
  workers = 'workers', -- hash: a worker's name -> its last report
  answers = 'answers:%s', -- (period) hash: a call's id -> its answer, in case the call is sent again

  -- All scopes
  epochs = 'epochs', -- hash: scope -> epoch
  scopes = 'scopes', -- sorted set: scopes, by name
  expiring = 'expiring', -- sorted set: epochs, by their first expiry
  erasing = 'erasing', -- hash: an epoch that is being purged -> its generations
  emptied = 'emptied:%s', -- (scope's SHA-1) for a while, the epoch that ended because the scope fell empty
  unapplied = 'unapplied', -- set: scopes with a committed write that is not yet applied; see staging.lua
  write_lock = 'write:%s', -- (scope's SHA-1) the token of a write that is under way
  staged = 'write:%s:pages', -- (scope's SHA-1) list: that write's pages

  -- One scope: (epoch), or (epoch, version)
  scope_name = 's:%s:name',
  ids = 's:%s:ids', -- sorted set: ids, by version
  records = 's:%s:records', -- hash: version -> record
  bodies = 's:%s:bodies', -- hash: a skill's version -> its body
  listing = 's:%s:listing', -- sorted set: each memory's place, kind and version, in the order of their places
  interim = 's:%s:interim', -- set: the interim versions of edited documents; see passages.lua
  documents = 's:%s:documents', -- sorted set: the documents' versions
  pinned = 's:%s:pinned', -- sorted set: the pinned facts' versions
  expiries = 's:%s:expiries', -- sorted set: versions, by when they expire
  text = 's:%s:text:%s', -- a document's text
  incoming_text = 's:%s:incoming', -- the text of the document that a committed write is putting together
  successors = 's:%s:successors:%s', -- (epoch, period) hash: see records.lua
  celery_results = 's:%s:replies', -- hash: a Celery result's key -> what withdraws it
  erased_jobs = 's:%s:jobs', -- sorted set: the jobs of an erased scope, until they are purged

  -- One scope in one revision: (generation, epoch), or (generation, epoch, version)
  vectors = 'r:%s:%s:vectors', -- hash: a fact's or a skill's version -> float16 rows
  embedded_documents = 'r:%s:%s:documents', -- hash: version -> number of passages, once all are embedded
  passages = 'r:%s:%s:passages:%s', -- hash: position -> digest and cut, digest -> vector, where cutting goes on
  spare_passages = 'r:%s:%s:spare:%s', -- hash: the passages from before an edit, to reuse their vectors
  log = 'r:%s:%s:log:%s', -- (generation, epoch, `memories` or `passages`) list: see changes.lua

  -- Profiles and revisions
  state = 'state', -- JSON: the active, building and previous profiles, and the generations being dropped
  profiles = 'profiles', -- hash: a profile's id -> its content
  recorded = 'recorded', -- set: the ids and aliases of all the profiles that were ever live
  caught_up = 'caught_up', -- when the building revision was first only moments behind
  walk = 'r:%s:walk', -- (generation) hash: how far its backfill or its drop has come

  -- Queues: (queue), or (queue, epoch). A queue is `rerank`, `search` or `r:GENERATION:NAME`.
  waiting = '%s:waiting:%s', -- sorted set: items, by when they came
  notes = '%s:notes:%s', -- hash: item -> failed tries, or why it is parked
  ready = '%s:ready', -- sorted set: epochs, by whose turn it is
  oldest = '%s:oldest', -- sorted set: epochs, by their oldest item
  held = '%s:held', -- hash: EPOCH:ITEM -> the lease's token, and when the item came
  leases = '%s:leases', -- sorted set: tokens, by when they lapse
  lapsed = '%s:lapsed:%s', -- (queue, token) for a while, a lease that ran out
  backlog = '%s:backlog', -- hash: an epoch, or `all` -> waiting and held items
  latencies = '%s:latencies', -- list: the milliseconds that the latest jobs took

  -- Turns and searches
  job = 'job:%s', -- (id) hash: status, queue, epoch, times, and later the outcome
  request = 'job:%s:request', -- (id) the user's text, which expires at the deadline
  jobs = 'jobs:%s', -- (scope's SHA-1) sorted set: a scope's jobs, by the latest time at which they go
  served = '%s:served:%s', -- (queue, epoch) for a while, when a job of that scope was last claimed
  waiting_bytes = '%s:bytes', -- (queue) hash: epoch -> the size of its long requests
  deadlines = 'deadlines', -- sorted set: pending jobs, by deadline
  finished = 'finished', -- channel: the ids of finished jobs

  -- Celery's writes that wait for room
  postponed = 'postponed', -- list: their entries, oldest first
  postponed_parts = 'postponed:parts:%s', -- (task's id) hash: POSITION:ID -> a memory's fields
  postponed_bytes = 'postponed:bytes',
  postponed_lock = 'postponed:lock', -- hash: who is storing one, and its scope

  -- Audits
  audit = 'audit:%s', -- (profile's id) hash: how its screen is doing
  traffic = 'traffic:%s', -- (traffic id) stream: the evidence of exhaustive turns
  references = 'references', -- hash: a reranker's fingerprint -> its reference logits
}

local prefix, format = ARGV[1]:gsub('%%', '%%%%') .. ':', string.format

return setmetatable({}, {
  __index = function(keys, name)
    local template = prefix .. TEMPLATES[name]
    keys[name] = function(...) return format(template, ...) end
    return keys[name]
  end,
})

-- Embedding work: claiming it, committing vectors and passages, and parking what cannot be embedded.

local base = require 'base'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local keys = require 'keys'
local passages = require 'passages'
local queues = require 'queues'
local records = require 'records'
local room = require 'room'
local slots = require 'slots'

local MOST_VECTOR_BYTES = 4096 -- for one memory, as far as a claim can tell

local call = redis.call
local vectors, operations = {}, {}

function vectors.park(queue, epoch, version, reason)
  local parked = queues.of_revision(queues.generation_of(queue), 'parked')
  queues.dequeue(queue, epoch, version)
  queues.enqueue(parked, epoch, version)
  call('HSET', keys.notes(parked, epoch), version, reason)
  passages.end_interim(queues.generation_of(queue), epoch, version)
  embedded.drop_passages(queues.generation_of(queue), epoch, version)
end

-- Takes about `args.bytes` of work, a memory from each scope in turn. What failed before goes alone.
-- Work waits while Redis has no room for its vectors.
function operations.claim(args)
  local queue, claimed, bytes = args.queue, {}, 0
  if call('ZREM', keys.leases(queue), args.token) == 1 then
    -- The reply to this very claim was lost. Its memories go back to the front, and are taken again below.
    for _, held in ipairs(queues.held_under(queue, args.token)) do queues.put_back(queue, held, 'first') end
  end
  if not queues.has_waiting(queue) then return claimed end
  local fitting = room.spare_bytes(queue:match('%a+$')) / MOST_VECTOR_BYTES
  -- Leave the other busy workers their share, or one would finish the backlog alone.
  local share = queues.count_waiting(queue) / (call('ZCARD', keys.leases(queue)) + 1)
  while #claimed < math.min(base.PAGE, share, fitting) do
    local epoch, version, suspect = queues.peek(queue)
    if not epoch then break end
    local record, length = records.stored(epoch, version), records.text_length(epoch, version)
    bytes = bytes + #record + length
    if #claimed > 0 and (suspect or bytes > args.bytes) then break end
    queues.hold(queue, args.token, epoch, version)
    local window, cursor, first = false, false, 0
    if length > 0 then
      local progress = call('HMGET', keys.passages(queues.generation_of(queue), epoch, version), 'byte', 'cursor')
      first = tonumber(progress[1] or 0)
      window, cursor = call('GETRANGE', keys.text(epoch, version), first, first + args.window - 1), progress[2]
    end
    table.insert(claimed, { epoch, version, record, window, first, cursor, length })
    if suspect then break end
  end
  return claimed
end

local function finish_embedding(generation, epoch, kind, version, value)
  embedded.set(generation, epoch, kind, version, value)
  embedded.dequeue(generation, epoch, version)
  counts.add('embeddings', 1)
end

-- The version and the record of a claimed memory that was written again meanwhile, if that lacks its vectors.
-- A memory that is written more often than it takes to embed would otherwise never get any.
local function rewritten(generation, epoch, version, header)
  local current = records.version_at(epoch, records.place_of(header))
  if not current or current == version or not slots.is_live(generation) then return end
  local record = records.stored(epoch, current)
  if call('HEXISTS', embedded.key(generation, epoch, records.kind_of(record)), current) == 1 then return end
  return current, record
end

-- Each item is an epoch, a version, and the header of its record.
function operations.save(args)
  local generation = queues.generation_of(args.queue)
  for _, item in ipairs(args.items) do
    local epoch, version, header = unpack(item)
    local rows = base.next_raw_value()
    if not queues.holds(args.queue, args.token, epoch, version) then
      local current, record = rewritten(generation, epoch, version, header)
      version = current and records.content_of(record) == records.content_of(header) and current
    end
    if version then finish_embedding(generation, epoch, 'f', version, rows) end
  end
end

function operations.park(args)
  if queues.holds(args.queue, args.token, args.epoch, args.version) then
    vectors.park(args.queue, args.epoch, args.version, args.reason)
  end
end

-- Returns the digests that have no vector yet, after taking over what an edit left to reuse.
function operations.missing_passages(args)
  local generation, missing = queues.generation_of(args.queue), {}
  if not queues.holds(args.queue, args.token, args.epoch, args.version) then return missing end
  local own = keys.passages(generation, args.epoch, args.version)
  for _, digest in ipairs(args.digests) do
    local spare = call('HGET', keys.spare_passages(generation, args.epoch, args.version), digest)
    if spare then
      call('HSET', own, digest, spare)
    elseif call('HEXISTS', own, digest) == 0 then
      table.insert(missing, digest)
    end
  end
  return missing
end

-- Where a document has spares, they get every new vector too: the next edit may keep nothing else.
local function store_passage_vectors(generation, epoch, version, digests, are_needed)
  local own, spare = keys.passages(generation, epoch, version), keys.spare_passages(generation, epoch, version)
  local has_spares = call('EXISTS', spare) == 1
  for _, digest in ipairs(digests) do
    local row = base.next_raw_value()
    if has_spares then call('HSET', spare, digest, row) end
    if are_needed or not has_spares then call('HSET', own, digest, row) end
  end
end

-- Stores vectors by digest. With `cuts`, the window is done: move on to `cursor`, or finish without one.
function operations.save_passages(args)
  local queue, generation, epoch, version = args.queue, queues.generation_of(args.queue), args.epoch, args.version
  if not queues.holds(queue, args.token, epoch, version) then
    local current, record = rewritten(generation, epoch, version, args.header)
    if current and records.kind_of(record) == 'd' then
      store_passage_vectors(generation, epoch, current, args.digests)
    end
    return
  end
  local own = keys.passages(generation, epoch, version)
  -- A commit whose reply was lost comes again under the same lease, and must not add its cuts twice.
  if tonumber(call('HGET', own, 'byte') or 0) ~= args.first then return end
  store_passage_vectors(generation, epoch, version, args.digests, true)
  call('HDEL', keys.notes(queue, epoch), version)
  if not args.cuts then return end
  local total = call('HINCRBY', own, 'count', #args.cuts)
  for i, cut in ipairs(args.cuts) do call('HSET', own, total - #args.cuts + i - 1, cut) end
  if args.cursor then
    call('HSET', own, 'byte', args.byte, 'cursor', args.cursor, 'read', args.read)
  else
    passages.end_interim(generation, epoch, version)
    finish_embedding(generation, epoch, 'd', version, total)
  end
end

-- Up to `args.limit` parked memories of the live revisions, as generation, scope, record and reason.
function operations.parked(args)
  local found = {}
  for _, generation in ipairs(args.generation and { args.generation } or slots.live_generations()) do
    local queue = queues.of_revision(generation, 'parked')
    for _, epoch in ipairs(call('ZRANGE', keys.ready(queue), 0, args.limit)) do
      for _, version in ipairs(call('ZRANGE', keys.waiting(queue, epoch), 0, args.limit)) do
        if #found == args.limit then return found end
        local reason = call('HGET', keys.notes(queue, epoch), version)
        table.insert(found, { generation, call('GET', keys.scope_name(epoch)), records.stored(epoch, version), reason })
      end
    end
  end
  return found
end

-- Requeues a page of what was parked before `args.before`. Returns how many, and the bound to go on with.
function operations.retry(args)
  local retried, before = 0, tonumber(args.before) or clock.tick()
  call('DEL', keys.caught_up())
  for _, generation in ipairs(slots.live_generations()) do
    local queue = queues.of_revision(generation, 'parked')
    while retried < base.PAGE and (base.lowest_score(keys.oldest(queue)) or before) < before do
      local epoch = call('ZRANGE', keys.oldest(queue), 0, 0)[1]
      local version = call('ZRANGE', keys.waiting(queue, epoch), 0, 0)[1]
      queues.dequeue(queue, epoch, version)
      queues.enqueue(queues.of_revision(generation, 'embed'), epoch, version)
      retried = retried + 1
    end
  end
  return { retried, base.digits(before) }
end

return vectors, operations

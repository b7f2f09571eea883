-- Embedding work: claiming it, committing vectors and passages, and reading them back for an index.

local base = require 'base'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local keys = require 'keys'
local queues = require 'queues'
local records = require 'records'
local scopes = require 'scopes'
local slots = require 'slots'

local call = redis.call
local vectors, operations = {}, {}

function vectors.park(queue, epoch, version, reason)
  local parked = queues.of_revision(queues.generation_of(queue), 'parked')
  queues.dequeue(queue, epoch, version)
  queues.enqueue(parked, epoch, version)
  call('HSET', keys.notes(parked, epoch), version, reason)
  embedded.drop_passages(queues.generation_of(queue), epoch, version)
end

-- Takes about `args.bytes` of work, a memory from each scope in turn. What failed before goes alone.
function operations.claim(args)
  local queue, claimed, bytes = args.queue, {}, 0
  -- Leave the other busy workers their share, or one would finish the backlog alone.
  local share = queues.count_waiting(queue) / (call('ZCARD', keys.leases(queue)) + 1)
  while #claimed < math.min(base.PAGE, share) do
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

local function finish_embedding(queue, epoch, version, value)
  embedded.set(queues.generation_of(queue), epoch, records.kind_of(records.stored(epoch, version)), version, value)
  queues.dequeue(queue, epoch, version)
  counts.add('embeddings', 1)
end

function operations.save(args)
  for _, item in ipairs(args.items) do
    local rows = base.next_raw_value()
    if queues.holds(args.queue, args.token, item[1], item[2]) then
      finish_embedding(args.queue, item[1], item[2], rows)
    end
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
  local passages = keys.passages(generation, args.epoch, args.version)
  for _, digest in ipairs(args.digests) do
    local spare = call('HGET', keys.spare_passages(generation, args.epoch, args.version), digest)
    if spare then
      call('HSET', passages, digest, spare)
    elseif call('HEXISTS', passages, digest) == 0 then
      table.insert(missing, digest)
    end
  end
  return missing
end

-- Stores vectors by digest. With `cuts`, the window is done: move on to `cursor`, or finish without one.
function operations.save_passages(args)
  local queue, epoch, version = args.queue, args.epoch, args.version
  if not queues.holds(queue, args.token, epoch, version) then return end
  local passages = keys.passages(queues.generation_of(queue), epoch, version)
  -- A commit whose reply was lost comes again under the same lease, and must not add its cuts twice.
  if tonumber(call('HGET', passages, 'byte') or 0) ~= args.first then return end
  for _, digest in ipairs(args.digests) do call('HSET', passages, digest, base.next_raw_value()) end
  call('HDEL', keys.notes(queue, epoch), version)
  if not args.cuts then return end
  local total = call('HINCRBY', passages, 'count', #args.cuts)
  for i, cut in ipairs(args.cuts) do call('HSET', passages, total - #args.cuts + i - 1, cut) end
  if args.cursor then
    call('HSET', passages, 'byte', args.byte, 'cursor', args.cursor)
  else
    call('UNLINK', keys.spare_passages(queues.generation_of(queue), epoch, version))
    finish_embedding(queue, epoch, version, total)
  end
end

-- The facts and skills among the versions, with their vectors. Those without are left out unless asked for.
-- Also returns how many of the versions that page answers for.
function operations.load_memories(args)
  local loaded, bytes = {}, 0
  for i, version in ipairs(args.versions) do
    local rows = call('HGET', embedded.key(args.generation, args.epoch, 'f'), version)
    local record = (rows or args.unembedded) and records.stored(args.epoch, version)
    if record and records.kind_of(record) ~= 'd' then
      table.insert(loaded, { version, record, rows })
      bytes = bytes + #record + #(rows or '')
      if bytes > base.PAGE_BYTES then return { loaded, i } end
    end
  end
  return { loaded, #args.versions }
end

-- What an index lacks: how many memories, and the newest versions among them on each queue.
function operations.gaps(args)
  local epoch, kind = args.epoch, args.log == 'passages' and 'd' or 'f'
  local gaps = { embedded.count_missing(args.generation, epoch, kind) }
  for _, name in ipairs(queues.OF_REVISIONS) do
    local queue, versions = queues.of_revision(args.generation, name), {}
    if name ~= 'bulk' or gaps[1] <= args.most_from_bulk then
      local newest = call('ZRANGE', keys.waiting(queue, epoch), 0, base.PAGE - 1, 'REV')
      for _, items in ipairs { newest, queues.held_items(queue, epoch) } do
        for _, version in ipairs(items) do
          if (records.text_length(epoch, version) > 0) == (kind == 'd') then table.insert(versions, version) end
        end
      end
    end
    table.insert(gaps, versions)
  end
  return gaps
end

-- A page of passages, from position `first` of the first version. It answers for as many versions as fit:
-- false if that document is gone or unfinished, else its record, its number of passages, cuts and vectors.
function operations.load_passages(args)
  local loaded, room, first = {}, base.PAGE, args.first
  for _, version in ipairs(args.versions) do
    local total = tonumber(call('HGET', embedded.key(args.generation, args.epoch, 'd'), version) or nil)
    local passages, cuts, rows = keys.passages(args.generation, args.epoch, version), {}, {}
    for position = first, math.min(total or 0, first + room) - 1 do
      local cut = call('HGET', passages, position)
      table.insert(cuts, cut:sub(records.DIGEST + 1))
      table.insert(rows, call('HGET', passages, cut:sub(1, records.DIGEST)))
    end
    table.insert(loaded, total and { records.stored(args.epoch, version), total, cuts, table.concat(rows) } or false)
    room, first = room - #cuts, 0
    if room == 0 then break end
  end
  return loaded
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

-- How many of a scope's memories the active revision has yet to embed, and how many of those are parked.
function operations.unembedded(args)
  local epoch, generation = scopes.epoch_of(args.scope), slots.state.active.generation
  if not epoch then return { 0, 0 } end
  local unembedded = embedded.count_missing(generation, epoch, 'f') + embedded.count_missing(generation, epoch, 'd')
  return { unembedded, queues.backlog(queues.of_revision(generation, 'parked'), epoch) }
end

return vectors, operations

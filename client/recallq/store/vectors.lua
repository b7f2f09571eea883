-- Embedding work: claiming it, committing vectors and passages, and reading them back for an index.

local DIGEST = 16

local function generation_of(queue) return queue:match('^r:([^:]+)') end

local function park(queue, epoch, version, reason)
  local parked = revision_queue(generation_of(queue), 'parked')
  dequeue(queue, epoch, version)
  enqueue(parked, epoch, version)
  call('HSET', key(parked, 'notes', epoch), version, reason)
  drop_passages(generation_of(queue), epoch, version)
  count('parked', 1)
end
give_up.embed, give_up.bulk = park, park

-- Takes about `args.bytes` of work, a memory from each scope in turn. What failed before goes alone.
function operations.claim_memories(args)
  local queue, claimed, bytes = args.queue, {}, 0
  -- Leave the other busy workers their share, or one would finish the backlog alone.
  local share = count_waiting(queue) / (call('ZCARD', key(queue, 'leases')) + 1)
  while #claimed < math.min(PAGE, share) do
    local epoch, version, suspect = peek(queue)
    if not epoch then break end
    local record, length = stored_record(epoch, version), text_length(epoch, version)
    bytes = bytes + #record + length
    if #claimed > 0 and (suspect or bytes > args.bytes) then break end
    hold(queue, args.token, epoch, version)
    local window, cursor, first = false, false, 0
    if length > 0 then
      local progress = call('HMGET', passages_key(generation_of(queue), epoch, version), 'byte', 'cursor')
      first = tonumber(progress[1] or 0)
      window, cursor = call('GETRANGE', scope_key(epoch, 'text', version), first, first + args.window - 1), progress[2]
    end
    table.insert(claimed, { epoch, version, record, window, first, cursor, length })
    if suspect then break end
  end
  return claimed
end

local function finish_embedding(queue, epoch, version, vectors)
  set_embedded(generation_of(queue), epoch, kind_of(stored_record(epoch, version)), version, vectors)
  dequeue(queue, epoch, version)
  count('embeddings', 1)
end

function operations.save_vectors(args)
  for _, item in ipairs(args.items) do
    local vectors = next_raw_value()
    if holds(args.queue, args.token, item[1], item[2]) then finish_embedding(args.queue, item[1], item[2], vectors) end
  end
end

function operations.park(args)
  if holds(args.queue, args.token, args.epoch, args.version) then park(args.queue, args.epoch, args.version, args.reason) end
end

-- Returns the digests that have no vector yet, after taking over what an edit left to reuse.
function operations.missing_passages(args)
  local generation, missing = generation_of(args.queue), {}
  if not holds(args.queue, args.token, args.epoch, args.version) then return missing end
  local passages = passages_key(generation, args.epoch, args.version)
  for _, digest in ipairs(args.digests) do
    local spare = call('HGET', spare_key(generation, args.epoch, args.version), digest)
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
  if not holds(queue, args.token, epoch, version) then return end
  local passages = passages_key(generation_of(queue), epoch, version)
  -- A commit whose reply was lost comes again under the same lease, and must not add its cuts twice.
  if tonumber(call('HGET', passages, 'byte') or 0) ~= args.first then return end
  for _, digest in ipairs(args.digests) do call('HSET', passages, digest, next_raw_value()) end
  call('HDEL', key(queue, 'notes', epoch), version)
  if not args.cuts then return end
  local total = call('HINCRBY', passages, 'count', #args.cuts)
  for i, cut in ipairs(args.cuts) do call('HSET', passages, total - #args.cuts + i - 1, cut) end
  if args.cursor then
    call('HSET', passages, 'byte', args.byte, 'cursor', args.cursor)
  else
    call('UNLINK', spare_key(generation_of(queue), epoch, version))
    finish_embedding(queue, epoch, version, total)
  end
end

-- The facts and skills among the versions, with their vectors. Those without are left out unless asked for.
-- Also returns how many of the versions that page answers for.
function operations.load_memories(args)
  local loaded, bytes = {}, 0
  for i, version in ipairs(args.versions) do
    local vectors = call('HGET', embedded_key(args.generation, args.epoch, 'f'), version)
    local record = (vectors or args.unembedded) and stored_record(args.epoch, version)
    if record and kind_of(record) ~= 'd' then
      table.insert(loaded, { version, record, vectors })
      bytes = bytes + #record + #(vectors or '')
      if bytes > PAGE_BYTES then return { loaded, i } end
    end
  end
  return { loaded, #args.versions }
end

-- What an index lacks: how many memories, and the newest versions among them on each queue.
function operations.gaps(args)
  local epoch, kind = args.epoch, args.log == 'passages' and 'd' or 'f'
  local gaps = { count_unembedded(args.generation, epoch, kind) }
  for _, name in ipairs(EMBEDDING_QUEUES) do
    local queue, versions = revision_queue(args.generation, name), {}
    if name ~= 'bulk' or gaps[1] <= args.most_from_bulk then
      for _, items in ipairs { call('ZRANGE', key(queue, 'waiting', epoch), 0, PAGE - 1, 'REV'), held_items(queue, epoch) } do
        for _, version in ipairs(items) do
          if (text_length(epoch, version) > 0) == (kind == 'd') then table.insert(versions, version) end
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
  local loaded, room, first = {}, PAGE, args.first
  for _, version in ipairs(args.versions) do
    local total = tonumber(call('HGET', embedded_key(args.generation, args.epoch, 'd'), version) or nil)
    local passages, cuts, vectors = passages_key(args.generation, args.epoch, version), {}, {}
    for position = first, math.min(total or 0, first + room) - 1 do
      local cut = call('HGET', passages, position)
      table.insert(cuts, cut:sub(DIGEST + 1))
      table.insert(vectors, call('HGET', passages, cut:sub(1, DIGEST)))
    end
    table.insert(loaded, total and { stored_record(args.epoch, version), total, cuts, table.concat(vectors) } or false)
    room, first = room - #cuts, 0
    if room == 0 then break end
  end
  return loaded
end

-- Up to `args.limit` parked memories of the live revisions, as generation, scope, record and reason.
function operations.parked(args)
  local found = {}
  for _, generation in ipairs(args.generation and { args.generation } or live_generations()) do
    local queue = revision_queue(generation, 'parked')
    for _, epoch in ipairs(call('ZRANGE', key(queue, 'ready'), 0, args.limit)) do
      for _, version in ipairs(call('ZRANGE', key(queue, 'waiting', epoch), 0, args.limit)) do
        if #found == args.limit then return found end
        local reason = call('HGET', key(queue, 'notes', epoch), version)
        table.insert(found, { generation, call('GET', scope_key(epoch, 'name')), stored_record(epoch, version), reason })
      end
    end
  end
  return found
end

-- Requeues a page of what was parked before `args.before`. Returns how many, and the bound to go on with.
function operations.retry(args)
  local retried, before = 0, tonumber(args.before) or tick()
  call('DEL', key('caught_up'))
  for _, generation in ipairs(live_generations()) do
    local queue = revision_queue(generation, 'parked')
    while retried < PAGE and (lowest_score(key(queue, 'oldest')) or before) < before do
      local epoch = call('ZRANGE', key(queue, 'oldest'), 0, 0)[1]
      local version = call('ZRANGE', key(queue, 'waiting', epoch), 0, 0)[1]
      dequeue(queue, epoch, version)
      enqueue(revision_queue(generation, 'embed'), epoch, version)
      retried = retried + 1
    end
  end
  return { retried, digits(before) }
end

-- Memories. A record is a letter for its kind, 16 characters that digest what gets embedded, and JSON.
--
--   s:EPOCH:ids        ids, by version          s:EPOCH:records    version -> record
--   s:EPOCH:documents  their versions           s:EPOCH:text:V     a document's text
--   s:EPOCH:pinned     versions                 s:EPOCH:expiries   versions, by when they expire
--   s:EPOCH:next:V     for a while, the version that replaced V without changing its text
--   r:GENERATION:EPOCH:vectors     version -> float16 rows, for a fact or a skill
--   r:GENERATION:EPOCH:documents   version -> number of passages, once they are all embedded
--   r:GENERATION:EPOCH:passages:V  position -> digest and cut, digest -> vector, and where cutting goes on
--   r:GENERATION:EPOCH:spare:V     the passages from before an edit: never served, only reused

local HEADER = 17
local EMBEDDING_QUEUES = { 'embed', 'bulk', 'parked' }
local LONG_DOCUMENT = 65536 -- bytes; anything longer is bulk work, however it was sent

local function kind_of(record) return record:sub(1, 1) end
local function stored_record(epoch, version) return call('HGET', scope_key(epoch, 'records'), version) end

-- Every read goes through here, so an expired memory is not served while it waits for the sweeper.
local function live_record(epoch, version)
  local expiry = call('ZSCORE', scope_key(epoch, 'expiries'), version)
  if expiry and tonumber(expiry) <= now then return false end
  return stored_record(epoch, version)
end

local function version_of(epoch, id)
  local score = call('ZSCORE', scope_key(epoch, 'ids'), id)
  return score and digits(score)
end

local function text_length(epoch, version) return call('STRLEN', scope_key(epoch, 'text', version)) end
local function passages_key(generation, epoch, version) return revision_key(generation, epoch, 'passages', version) end
local function spare_key(generation, epoch, version) return revision_key(generation, epoch, 'spare', version) end

local function drop_text(epoch, version)
  count('document_bytes', 0 - text_length(epoch, version))
  count('documents', 0 - call('UNLINK', scope_key(epoch, 'text', version)))
end

local function drop_passages(generation, epoch, version)
  call('UNLINK', passages_key(generation, epoch, version), spare_key(generation, epoch, version))
end

local function embedded_key(generation, epoch, kind)
  return revision_key(generation, epoch, kind == 'd' and 'documents' or 'vectors')
end

local function set_embedded(generation, epoch, kind, version, value)
  count('embedded:' .. generation, call('HSET', embedded_key(generation, epoch, kind), version, value))
  log_change(generation, epoch, kind, version)
end

-- Of the documents if `kind` is 'd', and otherwise of the facts and skills.
local function count_unembedded(generation, epoch, kind)
  local stored = call('ZCARD', scope_key(epoch, 'documents'))
  if kind ~= 'd' then stored = call('ZCARD', scope_key(epoch, 'ids')) - stored end
  return stored - call('HLEN', embedded_key(generation, epoch, kind))
end

local function drop_scope_from_revision(generation, epoch)
  for _, kind in ipairs { 'f', 'd' } do
    count('embedded:' .. generation, 0 - call('HLEN', embedded_key(generation, epoch, kind)))
    call('UNLINK', embedded_key(generation, epoch, kind), log_of(generation, epoch, kind))
  end
  for _, name in ipairs(EMBEDDING_QUEUES) do clear_queue(revision_queue(generation, name), epoch) end
end

local function refresh_expiry(epoch)
  local earliest = lowest_score(scope_key(epoch, 'expiries'))
  if earliest then call('ZADD', key('expiring'), earliest, epoch) else call('ZREM', key('expiring'), epoch) end
end

-- Deletes one version and all that was derived from it.
local function remove(epoch, version)
  local kind = kind_of(stored_record(epoch, version))
  for _, generation in ipairs(live_generations()) do
    for _, name in ipairs(EMBEDDING_QUEUES) do dequeue(revision_queue(generation, name), epoch, version) end
    log_change(generation, epoch, kind, version)
  end
  for _, generation in ipairs(stored_generations()) do
    count('embedded:' .. generation, 0 - call('HDEL', embedded_key(generation, epoch, kind), version))
    drop_passages(generation, epoch, version)
  end
  call('ZREMRANGEBYSCORE', scope_key(epoch, 'ids'), version, version)
  call('HDEL', scope_key(epoch, 'records'), version)
  if kind == 'd' then drop_text(epoch, version) end
  for _, name in ipairs { 'documents', 'pinned', 'expiries' } do call('ZREM', scope_key(epoch, name), version) end
  count('memories', -1)
end

-- Retires the epoch in constant time. Only documents' own keys are left, for `purge`.
local function close_scope(epoch)
  local scope = call('GET', scope_key(epoch, 'name'))
  local size = call('ZCARD', scope_key(epoch, 'ids'))
  withdraw_replies(epoch)
  call('HDEL', key('epochs'), scope)
  call('ZREM', key('scopes'), scope)
  call('ZREM', key('expiring'), epoch)
  count('memories', 0 - size)
  for _, generation in ipairs(stored_generations()) do drop_scope_from_revision(generation, epoch) end
  for _, name in ipairs { 'name', 'ids', 'records', 'pinned', 'expiries' } do call('UNLINK', scope_key(epoch, name)) end
  return size
end

-- Tells an import that its epoch ended because the scope fell empty, and not by an erase.
local function emptied_key(scope) return key('emptied', redis.sha1hex(scope)) end

local function settle_scope(epoch)
  withdraw_replies(epoch)
  if call('EXISTS', scope_key(epoch, 'ids')) == 1 then return refresh_expiry(epoch) end
  call('SET', emptied_key(call('GET', scope_key(epoch, 'name'))), epoch, 'PX', KEPT_MS)
  close_scope(epoch)
end

local function remove_expired(epoch)
  local versions = due(scope_key(epoch, 'expiries'))
  for _, version in ipairs(versions) do remove(epoch, version) end
  if #versions > 0 then settle_scope(epoch) end
  return #versions
end

local function rename(from, to) return call('EXISTS', from) == 1 and call('RENAME', from, to) end

-- Hands a version's embedding work to its successor. Returns whether that leaves nothing to embed.
local function bequeath(generation, epoch, kind, old, new, same_content)
  if not rename(spare_key(generation, epoch, old), spare_key(generation, epoch, new)) and not same_content then
    rename(passages_key(generation, epoch, old), spare_key(generation, epoch, new))
  end
  if not same_content then return false end
  rename(passages_key(generation, epoch, old), passages_key(generation, epoch, new))
  local embedded = call('HGET', embedded_key(generation, epoch, kind), old)
  if embedded then set_embedded(generation, epoch, kind, new, embedded) end
  return embedded
end

local function successor_of(epoch, version)
  local successor = call('GET', scope_key(epoch, 'next', version))
  if successor then return successor_of(epoch, successor) end
  return version
end

local SENSITIVE = ',"sensitive":true}' -- a fact's last field
local function is_sensitive(record) return record:sub(-#SENSITIVE) == SENSITIVE end

-- Returns whether it replaced other text. `jobs_end` is when the scope's last outcome goes, if it has one.
local function write(epoch, memory, queue, jobs_end)
  local record = next_raw_value()
  local kind = kind_of(record)
  local text = kind == 'd' and next_raw_value()
  local old = version_of(epoch, memory.id)
  local old_record = old and live_record(epoch, old) or ''
  local same_content = old_record:sub(1, HEADER) == record:sub(1, HEADER)
  if same_content and memory.keep_sensitive and is_sensitive(old_record) then
    record = record:sub(1, -2) .. SENSITIVE
  end
  if record == old_record then return end

  local version = next_version()
  for _, generation in ipairs(live_generations()) do
    if not (kind_of(old_record) == kind and bequeath(generation, epoch, kind, old, version, same_content)) then
      enqueue(revision_queue(generation, text and #text > LONG_DOCUMENT and 'bulk' or queue), epoch, version)
    end
  end
  -- New metadata must not take a memory out of a turn under way. A pinned fact is added to it anyway.
  if jobs_end > 0 and same_content and not memory.pinned and is_sensitive(record) == is_sensitive(old_record) then
    call('SET', scope_key(epoch, 'next', old), version, 'PXAT', digits(jobs_end))
  end
  if old then remove(epoch, old) end
  call('ZADD', scope_key(epoch, 'ids'), version, memory.id)
  call('HSET', scope_key(epoch, 'records'), version, record)
  if text then
    call('ZADD', scope_key(epoch, 'documents'), version, version)
    call('SET', scope_key(epoch, 'text', version), text)
    count('document_bytes', #text)
    count('documents', 1)
  end
  if memory.pinned then call('ZADD', scope_key(epoch, 'pinned'), version, version) end
  if memory.expires then call('ZADD', scope_key(epoch, 'expiries'), memory.expires, version) end
  count('memories', 1)
  return old_record ~= '' and not same_content
end

local function pinned_after(epoch, memories)
  local pinned, total = {}, call('ZCARD', scope_key(epoch, 'pinned'))
  for _, memory in ipairs(memories) do pinned[memory.id] = memory.pinned and 1 or 0 end
  for id, flag in pairs(pinned) do
    local old = version_of(epoch, id)
    total = total + flag - (old and call('ZSCORE', scope_key(epoch, 'pinned'), old) and 1 or 0)
  end
  return total
end

function operations.remember(args)
  local epoch = epoch_of(args.scope)
  if args.expected_epoch and args.expected_epoch ~= epoch
    and args.expected_epoch ~= call('GET', emptied_key(args.scope)) then
    refuse('Conflict', 'the scope was erased during the import; run the import again to bring it back')
  end
  epoch = epoch or args.fresh_epoch
  local pinned = pinned_after(epoch, args.memories)
  if pinned > args.max_pinned then
    refuse('InvalidInput', 'pinned: ' .. pinned .. ' facts in one scope is over the limit of ' .. args.max_pinned)
  end
  mark_format()
  call('HSET', key('epochs'), args.scope, epoch)
  call('ZADD', key('scopes'), 0, args.scope)
  call('SET', scope_key(epoch, 'name'), args.scope)
  local jobs_end, replaced = call('PEXPIRETIME', jobs_of(args.scope)), 0
  for _, memory in ipairs(args.memories) do
    if write(epoch, memory, args.queue, jobs_end) then replaced = replaced + 1 end
  end
  refresh_expiry(epoch)
  return { epoch, replaced }
end

function operations.forget(args)
  local epoch, forgotten = epoch_of(args.scope), 0
  if not epoch then return 0 end
  for _, id in ipairs(args.ids) do
    local version = version_of(epoch, id)
    if version then
      forgotten = forgotten + 1
      remove(epoch, version)
    end
  end
  if forgotten > 0 then settle_scope(epoch) end
  return forgotten
end

local function whole(epoch, version)
  local record = live_record(epoch, version)
  return record and { record, call('GET', scope_key(epoch, 'text', version)) }
end

function operations.get(args)
  local epoch = epoch_of(args.scope)
  local version = epoch and version_of(epoch, args.id)
  return version and whole(epoch, version)
end

-- Returns the memories after a version, and the version to go on from if there may be more.
function operations.memory_page(args)
  local epoch, page, bytes = epoch_of(args.scope), {}, 0
  local versions = epoch and versions_after(scope_key(epoch, 'ids'), args.after, args.limit + 1) or {}
  for i, version in ipairs(versions) do
    if i > args.limit or bytes > PAGE_BYTES then return { page, versions[i - 1] } end
    local memory = whole(epoch, version)
    if memory then
      table.insert(page, memory)
      bytes = bytes + #memory[1] + #(memory[2] or '')
    end
  end
  return { page, false }
end

function operations.scope_page(args)
  return call('ZRANGE', key('scopes'), '(' .. args.after, '+', 'BYLEX', 'LIMIT', 0, args.limit)
end

-- How many of a scope's memories the active revision has yet to embed, and how many of those are parked.
function operations.unembedded(args)
  local epoch, generation = epoch_of(args.scope), state.active.generation
  if not epoch then return { 0, 0 } end
  local unembedded = count_unembedded(generation, epoch, 'f') + count_unembedded(generation, epoch, 'd')
  return { unembedded, backlog(revision_queue(generation, 'parked'), epoch) }
end

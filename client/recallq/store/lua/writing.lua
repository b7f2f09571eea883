-- Storing memories, and queueing them for every live revision.

local base = require 'base'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local format = require 'format'
local keys = require 'keys'
local queues = require 'queues'
local records = require 'records'
local removal = require 'removal'
local scopes = require 'scopes'
local slots = require 'slots'

local call = redis.call
local operations = {}

local LONG_DOCUMENT = 65536 -- bytes; anything longer is bulk work, however it was sent

-- Hands a version's embedding work to its successor. Returns whether that leaves nothing to embed.
local function carry_over_vectors(generation, epoch, kind, old, new, same_content)
  local spare = keys.spare_passages(generation, epoch, new)
  if not base.rename(keys.spare_passages(generation, epoch, old), spare) and not same_content then
    base.rename(keys.passages(generation, epoch, old), keys.spare_passages(generation, epoch, new))
  end
  if not same_content then return false end
  base.rename(keys.passages(generation, epoch, old), keys.passages(generation, epoch, new))
  local value = call('HGET', embedded.key(generation, epoch, kind), old)
  if value then embedded.set(generation, epoch, kind, new, value) end
  return value
end

local function is_sensitive(record) return cjson.decode(record:sub(records.HEADER + 1)).sensitive or false end

-- Returns whether it replaced other text. `jobs_end` is when the scope's last outcome goes, if it has one.
local function write(epoch, memory, queue, jobs_end)
  local record = base.next_raw_value()
  local kind = records.kind_of(record)
  local text = kind == 'd' and base.next_raw_value()
  local old = records.version_of(epoch, memory.id)
  local old_record = old and records.live(epoch, old) or ''
  local same_content = old_record:sub(1, records.HEADER) == record:sub(1, records.HEADER)
  local was_sensitive = same_content and kind == 'f' and is_sensitive(old_record)
  if was_sensitive and memory.keep_sensitive then
    record, memory.sensitive = record:sub(1, -2) .. ',"sensitive":true}', true
  end
  if record == old_record then return end

  local version = clock.next_version()
  for _, generation in ipairs(slots.live_generations()) do
    local same_kind = records.kind_of(old_record) == kind
    if not (same_kind and carry_over_vectors(generation, epoch, kind, old, version, same_content)) then
      queues.enqueue(queues.of_revision(generation, text and #text > LONG_DOCUMENT and 'bulk' or queue), epoch, version)
    end
  end
  -- New metadata must not take a memory out of a turn under way. A pinned fact is added to it anyway.
  if jobs_end > 0 and same_content and not memory.pinned and (memory.sensitive or false) == was_sensitive then
    call('SET', keys.successor(epoch, old), version, 'PXAT', base.digits(jobs_end))
  end
  if old then removal.remove(epoch, old) end
  call('ZADD', keys.ids(epoch), version, memory.id)
  call('HSET', keys.records(epoch), version, record)
  if text then
    call('ZADD', keys.documents(epoch), version, version)
    call('SET', keys.text(epoch, version), text)
    counts.add('document_bytes', #text)
    counts.add('documents', 1)
  end
  if memory.pinned then call('ZADD', keys.pinned(epoch), version, version) end
  if memory.expires then call('ZADD', keys.expiries(epoch), memory.expires, version) end
  counts.add('memories', 1)
  return old_record ~= '' and not same_content
end

local function pinned_after(epoch, memories)
  local pinned, total = {}, call('ZCARD', keys.pinned(epoch))
  for _, memory in ipairs(memories) do pinned[memory.id] = memory.pinned and 1 or 0 end
  for id, flag in pairs(pinned) do
    local old = records.version_of(epoch, id)
    total = total + flag - (old and call('ZSCORE', keys.pinned(epoch), old) and 1 or 0)
  end
  return total
end

function operations.remember(args)
  local epoch = scopes.epoch_of(args.scope)
  if args.expected_epoch and args.expected_epoch ~= epoch
    and args.expected_epoch ~= call('GET', scopes.emptied_key(args.scope)) then
    base.refuse('Conflict', 'the scope was erased during the import; run the import again to bring it back')
  end
  epoch = epoch or args.fresh_epoch
  local pinned = pinned_after(epoch, args.memories)
  if pinned > args.max_pinned then
    base.refuse('InvalidInput', 'pinned: ' .. pinned .. ' facts in one scope is over the limit of ' .. args.max_pinned)
  end
  format.mark()
  call('HSET', keys.epochs(), args.scope, epoch)
  call('ZADD', keys.scopes(), 0, args.scope)
  call('SET', keys.scope_name(epoch), args.scope)
  local jobs_end, replaced = call('PEXPIRETIME', scopes.jobs_key(args.scope)), 0
  for _, memory in ipairs(args.memories) do
    if write(epoch, memory, args.queue, jobs_end) then replaced = replaced + 1 end
  end
  removal.refresh_expiry(epoch)
  return { epoch, replaced }
end

return {}, operations

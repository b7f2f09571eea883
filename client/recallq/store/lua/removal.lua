-- Forgetting memories, and removing those that have expired.

local base = require 'base'
local celery_results = require 'celery_results'
local changes = require 'changes'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local keys = require 'keys'
local passages = require 'passages'
local records = require 'records'
local scopes = require 'scopes'
local slots = require 'slots'
local staging = require 'staging'

local REMOVED_A_CALL = 250

local call = redis.call
local removal, operations = {}, {}

function removal.drop_text(epoch, version)
  counts.add('document_bytes', 0 - records.text_length(epoch, version))
  counts.add('documents', 0 - call('UNLINK', keys.text(epoch, version)))
end

function removal.refresh_expiry(epoch)
  local earliest = base.lowest_score(keys.expiries(epoch))
  if earliest then call('ZADD', keys.expiring(), earliest, epoch) else call('ZREM', keys.expiring(), epoch) end
end

local function remove_document(epoch, version)
  for _, generation in ipairs(slots.live_generations()) do passages.end_interim(generation, epoch, version) end
  for _, generation in ipairs(slots.stored_generations()) do embedded.drop_passages(generation, epoch, version) end
  call('SREM', keys.interim(epoch), base.digits(version - 1))
  call('ZREM', keys.documents(epoch), version)
  removal.drop_text(epoch, version)
end

-- Deletes one version and all that was derived from it.
function removal.remove(epoch, version)
  local record = records.stored(epoch, version)
  local kind = records.kind_of(record)
  for _, generation in ipairs(slots.live_generations()) do
    embedded.dequeue(generation, epoch, version)
    changes.log(generation, epoch, kind, version)
  end
  for _, generation in ipairs(slots.stored_generations()) do
    counts.add('embedded:' .. generation, 0 - call('HDEL', embedded.key(generation, epoch, kind), version))
  end
  if kind == 'd' then remove_document(epoch, version) end
  call('ZREMRANGEBYSCORE', keys.ids(epoch), version, version)
  call('ZREM', keys.listing(epoch), records.listing_entry(record, version))
  for _, name in ipairs { 'records', 'bodies' } do call('HDEL', keys[name](epoch), version) end
  for _, name in ipairs { 'pinned', 'expiries' } do call('ZREM', keys[name](epoch), version) end
  counts.add('memories', -1)
end

-- Ends the epoch in constant time. Only documents' own keys are left, for `purge`.
function removal.close_scope(epoch)
  local scope = call('GET', keys.scope_name(epoch))
  local size = call('ZCARD', keys.ids(epoch))
  celery_results.withdraw(epoch)
  call('HDEL', keys.epochs(), scope)
  call('ZREM', keys.scopes(), scope)
  call('ZREM', keys.expiring(), epoch)
  counts.add('memories', 0 - size)
  for _, generation in ipairs(slots.stored_generations()) do embedded.drop_scope(generation, epoch) end
  for _, name in ipairs { 'scope_name', 'ids', 'records', 'bodies', 'listing', 'interim', 'pinned', 'expiries' } do
    call('UNLINK', keys[name](epoch))
  end
  call('UNLINK', unpack((records.successor_keys(epoch))))
  return size
end

local function settle_scope(epoch)
  local scope = call('GET', keys.scope_name(epoch))
  celery_results.withdraw(epoch)
  if call('EXISTS', keys.ids(epoch)) == 1 or scopes.has_unapplied_write(scope) then
    return removal.refresh_expiry(epoch)
  end
  call('SET', scopes.emptied_key(scope), epoch, 'PX', base.KEPT_MS)
  removal.close_scope(epoch)
end

-- Removes a page of the memories that have expired. Returns whether there may be more.
function removal.sweep()
  local room = REMOVED_A_CALL
  for _, epoch in ipairs(clock.due(keys.expiring())) do
    local versions = call('ZRANGE', keys.expiries(epoch), '-inf', clock.now, 'BYSCORE', 'LIMIT', 0, room)
    for _, version in ipairs(versions) do removal.remove(epoch, version) end
    settle_scope(epoch)
    room = room - #versions - 1
    if room <= 0 then return true end
  end
  return false
end

function operations.forget(args)
  if staging.must_wait(args.scope) then return base.AGAIN end
  local epoch, forgotten = scopes.epoch_of(args.scope), 0
  if not epoch then return 0 end
  for _, id in ipairs(args.ids) do
    local version = records.version_of(epoch, id)
    if version then
      forgotten = forgotten + 1
      removal.remove(epoch, version)
    end
  end
  if forgotten > 0 then settle_scope(epoch) end
  return forgotten
end

return removal, operations

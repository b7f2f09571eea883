-- Forgetting memories, and removing those that have expired.

local base = require 'base'
local celery_results = require 'celery_results'
local changes = require 'changes'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local keys = require 'keys'
local queues = require 'queues'
local records = require 'records'
local scopes = require 'scopes'
local slots = require 'slots'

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

-- Deletes one version and all that was derived from it.
function removal.remove(epoch, version)
  local kind = records.kind_of(records.stored(epoch, version))
  for _, generation in ipairs(slots.live_generations()) do
    for _, name in ipairs(queues.OF_REVISIONS) do
      queues.dequeue(queues.of_revision(generation, name), epoch, version)
    end
    changes.log(generation, epoch, kind, version)
  end
  for _, generation in ipairs(slots.stored_generations()) do
    counts.add('embedded:' .. generation, 0 - call('HDEL', embedded.key(generation, epoch, kind), version))
    embedded.drop_passages(generation, epoch, version)
  end
  call('ZREMRANGEBYSCORE', keys.ids(epoch), version, version)
  call('HDEL', keys.records(epoch), version)
  if kind == 'd' then removal.drop_text(epoch, version) end
  for _, name in ipairs { 'documents', 'pinned', 'expiries' } do call('ZREM', keys[name](epoch), version) end
  counts.add('memories', -1)
end

-- Retires the epoch in constant time. Only documents' own keys are left, for `purge`.
function removal.close_scope(epoch)
  local scope = call('GET', keys.scope_name(epoch))
  local size = call('ZCARD', keys.ids(epoch))
  celery_results.withdraw(epoch)
  call('HDEL', keys.epochs(), scope)
  call('ZREM', keys.scopes(), scope)
  call('ZREM', keys.expiring(), epoch)
  counts.add('memories', 0 - size)
  for _, generation in ipairs(slots.stored_generations()) do embedded.drop_scope(generation, epoch) end
  for _, name in ipairs { 'scope_name', 'ids', 'records', 'pinned', 'expiries' } do
    call('UNLINK', keys[name](epoch))
  end
  return size
end

local function settle_scope(epoch)
  celery_results.withdraw(epoch)
  if call('EXISTS', keys.ids(epoch)) == 1 then return removal.refresh_expiry(epoch) end
  call('SET', scopes.emptied_key(call('GET', keys.scope_name(epoch))), epoch, 'PX', base.KEPT_MS)
  removal.close_scope(epoch)
end

function removal.remove_expired(epoch)
  local versions = clock.due(keys.expiries(epoch))
  for _, version in ipairs(versions) do removal.remove(epoch, version) end
  if #versions > 0 then settle_scope(epoch) end
  return #versions
end

function operations.forget(args)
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

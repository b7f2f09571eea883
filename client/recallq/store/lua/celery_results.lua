-- Results for backends that call through Celery alone, under the key where Celery's Redis backend looks.
-- A result that quotes memories is tied to their scopes. A forget, an erase or an expiry in any of
-- them withdraws it.

local base = require 'base'
local changes = require 'changes'
local keys = require 'keys'
local scopes = require 'scopes'
local slots = require 'slots'

local call = redis.call
local celery_results, operations = {}, {}

local REPLY_SECONDS = 300

function celery_results.withdraw(epoch)
  local replies = keys.celery_results(epoch)
  for name, withdrawal in pairs(base.hash_of(replies)) do call('SET', name, withdrawal, 'XX', 'KEEPTTL') end
  call('UNLINK', replies)
end

local function epochs_of(names)
  local epochs = {}
  for _, scope in ipairs(names) do epochs[#epochs + 1] = scopes.epoch_of(scope) or nil end
  return epochs
end

-- Changes whenever a memory of one of the scopes is removed.
function operations.stamp(args)
  local parts = {}
  for _, epoch in ipairs(epochs_of(args.scopes)) do
    for _, kind in ipairs { 'f', 'd' } do
      table.insert(parts, call('LINDEX', changes.log_key(slots.state.active.generation, epoch, kind), 0) or epoch)
    end
  end
  return table.concat(parts, ' ')
end

-- Returns false, and stores nothing, if a scope has changed since `args.stamp`.
function operations.reply(args)
  local name, reply, withdrawal = 'celery-task-meta-' .. args.task_id, base.next_raw_value(), base.next_raw_value()
  if operations.stamp(args) ~= args.stamp then return false end
  for _, epoch in ipairs(epochs_of(args.scopes)) do
    local replies = keys.celery_results(epoch)
    for _, old in ipairs(call('HRANDFIELD', replies, 3)) do
      if call('EXISTS', old) == 0 then call('HDEL', replies, old) end
    end
    call('HSET', replies, name, withdrawal)
    call('EXPIRE', replies, REPLY_SECONDS)
  end
  call('SET', name, reply, 'EX', REPLY_SECONDS)
  call('PUBLISH', name, reply)
  return true
end

return celery_results, operations

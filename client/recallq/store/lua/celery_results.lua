-- Results for backends that call through Celery alone, under the key where Celery's Redis backend looks.
-- A selection there is text, so it is tied to its scope, and a forget, an erase or an expiry withdraws it.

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

-- Changes whenever one of the scope's facts or skills is removed.
function operations.stamp(args)
  local epoch = scopes.epoch_of(args.scope)
  return epoch and call('LINDEX', changes.log_key(slots.state.active.generation, epoch, 'f'), 0) or epoch or ''
end

-- Returns false, and stores nothing, if the scope has changed since `args.stamp`.
function operations.reply(args)
  local name, reply = 'celery-task-meta-' .. args.task_id, base.next_raw_value()
  local epoch = args.scope and scopes.epoch_of(args.scope)
  if args.scope and operations.stamp(args) ~= args.stamp then return false end
  if epoch then
    local replies = keys.celery_results(epoch)
    for _, old in ipairs(call('HRANDFIELD', replies, 3)) do
      if call('EXISTS', old) == 0 then call('HDEL', replies, old) end
    end
    call('HSET', replies, name, base.next_raw_value())
    call('EXPIRE', replies, REPLY_SECONDS)
  end
  call('SET', name, reply, 'EX', REPLY_SECONDS)
  call('PUBLISH', name, reply)
  return true
end

return celery_results, operations

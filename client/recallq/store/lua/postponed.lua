-- Writes that came through Celery while Redis was full. They wait here until there is room.
--
-- A write's parts, one for each memory, lie apart from its entry in the list, so that a forget or an erase
-- can take them out. A worker holds the lock while it stores a write.

local base = require 'base'
local keys = require 'keys'

local call = redis.call
local operations = {}

local LOCK_SECONDS = 30

-- Raw values: the entry, then each part's field and value. Returns false past the limits.
function operations.add(args)
  local parts = keys.postponed_parts(args.task_id)
  if call('EXISTS', parts) == 1 then return true end
  local bytes = tonumber(call('GET', keys.postponed_bytes()) or 0)
  if bytes + args.bytes > args.max_bytes or call('LLEN', keys.postponed()) >= args.max_writes then return false end
  call('RPUSH', keys.postponed(), base.next_raw_value())
  call('INCRBY', keys.postponed_bytes(), args.bytes)
  call('HSET', parts, '', '') -- keeps the hash, which marks the write as known, when all its parts are dropped
  for _ = 1, args.parts do call('HSET', parts, base.next_raw_value(), base.next_raw_value()) end
  return true
end

function operations.list() return call('LRANGE', keys.postponed(), 0, -1) end

-- Takes the lock and returns the write's parts. False if another worker has the lock, or has stored the write.
function operations.take(args)
  local parts, lock = keys.postponed_parts(args.task_id), keys.postponed_lock()
  if call('EXISTS', parts) == 0 or (call('HGET', lock, 'token') or args.token) ~= args.token then return false end
  call('HSET', lock, 'token', args.token, 'scope', args.scope)
  call('EXPIRE', lock, LOCK_SECONDS)
  return call('HGETALL', parts)
end

-- Gives the lock back. `args.finished` is the entry of a write that need not be tried again.
function operations.release(args)
  if call('HGET', keys.postponed_lock(), 'token') == args.token then call('DEL', keys.postponed_lock()) end
  if not args.finished or call('LREM', keys.postponed(), 1, args.finished) == 0 then return end
  local entry = cjson.decode(args.finished)
  call('UNLINK', keys.postponed_parts(entry.task_id))
  if call('DECRBY', keys.postponed_bytes(), entry.bytes) == 0 then call('DEL', keys.postponed_bytes()) end
end

local function writes_of(scope)
  local task_ids = {}
  for _, encoded in ipairs(operations.list()) do
    local entry = cjson.decode(encoded)
    if entry.scope == scope then task_ids[#task_ids + 1] = entry.task_id end
  end
  return task_ids
end

function operations.count(args) return #writes_of(args.scope) end

-- The token of a worker that is storing one of the scope's writes at this moment.
function operations.storing(args)
  local lock = base.hash_of(keys.postponed_lock())
  return lock.scope == args.scope and lock.token
end

-- Drops the parts with `args.ids`, or all, from the scope's writes.
function operations.drop(args)
  local dropped = {}
  for _, id in ipairs(args.ids or {}) do dropped[id] = true end
  for _, task_id in ipairs(writes_of(args.scope)) do
    local parts = keys.postponed_parts(task_id)
    for _, field in ipairs(call('HKEYS', parts)) do
      if field ~= '' and (not args.ids or dropped[field:match(':(.*)')]) then call('HDEL', parts, field) end
    end
  end
  return operations.storing(args)
end

return {}, operations

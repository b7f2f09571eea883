-- Queues and leases. An item belongs to one scope, and is either waiting or held under a lease's token.
--
--   QUEUE:waiting:EPOCH  items, by when they came     QUEUE:ready   epochs, by whose turn it is
--   QUEUE:notes:EPOCH    failed tries, or a reason    QUEUE:oldest  epochs, by their oldest item
--   QUEUE:held           EPOCH:ITEM -> token, since   QUEUE:leases  tokens, by when they lapse
--   QUEUE:backlog        waiting and held items, for each epoch and in all

local LEASE_MS = 5000
local TRIES = 5

local function revision_queue(generation, name) return 'r:' .. generation .. ':' .. name end

local function backlog(queue, epoch) return tonumber(call('HGET', key(queue, 'backlog'), epoch or 'all') or 0) end

local function count_waiting(queue) return backlog(queue) - call('HLEN', key(queue, 'held')) end

local function add_to_backlog(queue, epoch, amount)
  for _, field in ipairs { epoch, 'all' } do
    if call('HINCRBY', key(queue, 'backlog'), field, digits(amount)) == 0 then
      call('HDEL', key(queue, 'backlog'), field)
    end
  end
end

local function refresh(queue, epoch)
  local oldest = lowest_score(key(queue, 'waiting', epoch))
  if oldest then
    call('ZADD', key(queue, 'ready'), 'NX', tick(), epoch)
    call('ZADD', key(queue, 'oldest'), oldest, epoch)
  else
    call('ZREM', key(queue, 'ready'), epoch)
    call('ZREM', key(queue, 'oldest'), epoch)
  end
end

local function enqueue(queue, epoch, item)
  add_to_backlog(queue, epoch, call('ZADD', key(queue, 'waiting', epoch), tick(), item))
  refresh(queue, epoch)
end

local function dequeue(queue, epoch, item)
  if call('ZREM', key(queue, 'waiting', epoch), item) == 1 then
    refresh(queue, epoch)
  elseif call('HDEL', key(queue, 'held'), epoch .. ':' .. item) == 0 then
    return
  end
  call('HDEL', key(queue, 'notes', epoch), item)
  add_to_backlog(queue, epoch, -1)
end

local function held_items(queue, epoch)
  local items = {}
  for _, field in ipairs(call('HKEYS', key(queue, 'held'))) do items[#items + 1] = field:match('^' .. epoch .. ':(.+)') end
  return items
end

local function clear_queue(queue, epoch)
  for _, item in ipairs(held_items(queue, epoch)) do call('HDEL', key(queue, 'held'), epoch .. ':' .. item) end
  call('UNLINK', key(queue, 'waiting', epoch), key(queue, 'notes', epoch))
  if backlog(queue, epoch) > 0 then add_to_backlog(queue, epoch, 0 - backlog(queue, epoch)) end
  refresh(queue, epoch)
end

-- When the oldest item that is waiting or held came, or infinity.
local function oldest_item(queue)
  local oldest = lowest_score(key(queue, 'oldest')) or math.huge
  for _, holder in ipairs(call('HVALS', key(queue, 'held'))) do oldest = math.min(oldest, holder:match('%S+$')) end
  return oldest
end

local function has_waiting(queue) return call('EXISTS', key(queue, 'ready')) == 1 end

-- The item that `hold` should take next, and whether it has failed before.
local function peek(queue)
  local epoch = call('ZRANGE', key(queue, 'ready'), 0, 0)[1]
  if not epoch then return end
  local item = call('ZRANGE', key(queue, 'waiting', epoch), 0, 0)[1]
  return epoch, item, call('HEXISTS', key(queue, 'notes', epoch), item) == 1
end

-- Takes an item under the token, and sends its scope to the back of the rotation.
local function hold(queue, token, epoch, item)
  local since = call('ZSCORE', key(queue, 'waiting', epoch), item)
  call('ZREM', key(queue, 'waiting', epoch), item)
  call('HSET', key(queue, 'held'), epoch .. ':' .. item, token .. ' ' .. since)
  call('ZADD', key(queue, 'leases'), now + LEASE_MS, token)
  call('ZREM', key(queue, 'ready'), epoch)
  refresh(queue, epoch)
end

-- The fence on every commit. A forget, an erase or a lapse makes it false.
local function holds(queue, token, epoch, item)
  local holder = call('HGET', key(queue, 'held'), epoch .. ':' .. item)
  return holder and holder:match('^%S+') == token
end

local give_up = {} -- by queue name: what becomes of an item that has used up its tries

-- Ends a lease. With a `failure`, what it still holds has a try counted and keeps its place.
local function end_lease(queue, token, failure)
  for field, holder in pairs(hash_of(key(queue, 'held'))) do
    local held_by, since = holder:match('(%S+) (%S+)')
    if held_by == token then
      local epoch, item = field:match('([^:]+):(.+)')
      call('HDEL', key(queue, 'held'), field)
      call('ZADD', key(queue, 'waiting', epoch), failure and since or tick(), item)
      refresh(queue, epoch)
      call('DEL', key('caught_up')) -- A switch must not take the item for a new write.
      if failure and call('HINCRBY', key(queue, 'notes', epoch), item, 1) >= TRIES then
        give_up[queue:match('%a+$')](queue, epoch, item, failure .. ', ' .. TRIES .. ' times')
      end
    end
  end
  return call('ZREM', key(queue, 'leases'), token) == 1
end

local function end_lapsed_leases(queue)
  for _, token in ipairs(due(key(queue, 'leases'))) do
    end_lease(queue, token, 'the worker died while working on it')
  end
end

function operations.renew(args) call('ZADD', key(args.queue, 'leases'), 'XX', now + LEASE_MS, args.token) end

function operations.release(args)
  if not end_lease(args.queue, args.token, args.failure) and not args.failure then
    -- The lease lapsed, yet its worker is alive: it was paused or cut off, and the work is not to blame.
    for _, item in ipairs(args.items) do call('HDEL', key(args.queue, 'notes', item[1]), item[2]) end
  end
end

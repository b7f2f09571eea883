-- Queues. An item belongs to one scope, and is either waiting or held under a lease's token.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'
local slots = require 'slots'

local call = redis.call
local queues = {}

queues.LEASE_MS = 5000
queues.OF_JOBS = { 'rerank', 'search' }
queues.OF_REVISIONS = { 'embed', 'bulk', 'parked' }

function queues.of_revision(generation, name) return 'r:' .. generation .. ':' .. name end

function queues.generation_of(queue) return queue:match('^r:([^:]+)') end

-- Every queue that workers serve, with the name of the Celery queue that wakes them.
function queues.served()
  local served = {}
  for _, name in ipairs(queues.OF_JOBS) do served[name] = name end
  for _, generation in ipairs(slots.live_generations()) do
    for _, name in ipairs { 'embed', 'bulk' } do served[queues.of_revision(generation, name)] = name end
  end
  return served
end

function queues.backlog(queue, epoch) return tonumber(call('HGET', keys.backlog(queue), epoch or 'all') or 0) end

function queues.count_waiting(queue) return queues.backlog(queue) - call('HLEN', keys.held(queue)) end

local function add_to_backlog(queue, epoch, amount)
  for _, field in ipairs { epoch, 'all' } do
    if call('HINCRBY', keys.backlog(queue), field, base.digits(amount)) == 0 then
      call('HDEL', keys.backlog(queue), field)
    end
  end
end

function queues.refresh(queue, epoch)
  local oldest = base.lowest_score(keys.waiting(queue, epoch))
  if oldest then
    call('ZADD', keys.ready(queue), 'NX', clock.tick(), epoch)
    call('ZADD', keys.oldest(queue), oldest, epoch)
  else
    call('ZREM', keys.ready(queue), epoch)
    call('ZREM', keys.oldest(queue), epoch)
  end
end

function queues.enqueue(queue, epoch, item)
  add_to_backlog(queue, epoch, call('ZADD', keys.waiting(queue, epoch), clock.tick(), item))
  queues.refresh(queue, epoch)
end

function queues.dequeue(queue, epoch, item)
  if call('ZREM', keys.waiting(queue, epoch), item) == 1 then
    queues.refresh(queue, epoch)
  elseif call('HDEL', keys.held(queue), epoch .. ':' .. item) == 0 then
    return
  end
  call('HDEL', keys.notes(queue, epoch), item)
  add_to_backlog(queue, epoch, -1)
end

function queues.held_items(queue, epoch)
  local items = {}
  for _, field in ipairs(call('HKEYS', keys.held(queue))) do
    items[#items + 1] = field:match('^' .. epoch .. ':(.+)')
  end
  return items
end

function queues.clear(queue, epoch)
  for _, item in ipairs(queues.held_items(queue, epoch)) do call('HDEL', keys.held(queue), epoch .. ':' .. item) end
  call('UNLINK', keys.waiting(queue, epoch), keys.notes(queue, epoch))
  if queues.backlog(queue, epoch) > 0 then add_to_backlog(queue, epoch, 0 - queues.backlog(queue, epoch)) end
  queues.refresh(queue, epoch)
end

-- When the oldest item that is waiting or held came, or infinity.
function queues.oldest_item(queue)
  local oldest = base.lowest_score(keys.oldest(queue)) or math.huge
  for _, holder in ipairs(call('HVALS', keys.held(queue))) do oldest = math.min(oldest, holder:match('%S+$')) end
  return oldest
end

function queues.has_waiting(queue) return call('EXISTS', keys.ready(queue)) == 1 end

-- The item that `hold` should take next, and whether it has failed before.
function queues.peek(queue)
  local epoch = call('ZRANGE', keys.ready(queue), 0, 0)[1]
  if not epoch then return end
  local item = call('ZRANGE', keys.waiting(queue, epoch), 0, 0)[1]
  return epoch, item, call('HEXISTS', keys.notes(queue, epoch), item) == 1
end

-- Takes an item under the token, and sends its scope to the back of the rotation.
function queues.hold(queue, token, epoch, item)
  local since = call('ZSCORE', keys.waiting(queue, epoch), item)
  call('ZREM', keys.waiting(queue, epoch), item)
  call('HSET', keys.held(queue), epoch .. ':' .. item, token .. ' ' .. since)
  call('ZADD', keys.leases(queue), clock.now + queues.LEASE_MS, token)
  call('ZREM', keys.ready(queue), epoch)
  queues.refresh(queue, epoch)
end

function queues.held_under(queue, token)
  local held = {}
  for field, holder in pairs(base.hash_of(keys.held(queue))) do
    local held_by, since = holder:match('(%S+) (%S+)')
    if held_by == token then
      local epoch, item = field:match('([^:]+):(.+)')
      table.insert(held, { epoch = epoch, item = item, since = since })
    end
  end
  return held
end

-- Undoes `hold`. The item goes `last` among its scope's, `in_place` there, or `first` of the whole queue.
function queues.put_back(queue, held, place)
  call('HDEL', keys.held(queue), held.epoch .. ':' .. held.item)
  call('ZADD', keys.waiting(queue, held.epoch), place == 'last' and clock.tick() or held.since, held.item)
  if place == 'first' then call('ZADD', keys.ready(queue), 0, held.epoch) end
  queues.refresh(queue, held.epoch)
end

-- The fence on every commit. A forget, an erase or a lapse makes it false.
function queues.holds(queue, token, epoch, item)
  local holder = call('HGET', keys.held(queue), epoch .. ':' .. item)
  return holder and holder:match('^%S+') == token
end

return queues

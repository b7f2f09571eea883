-- Renewing and ending leases, and what becomes of work that keeps failing.

local base = require 'base'
local clock = require 'clock'
local jobs = require 'jobs'
local keys = require 'keys'
local queues = require 'queues'
local vectors = require 'vectors'

local call = redis.call
local leases, operations = {}, {}

local TRIES = 5

local function give_up(queue, epoch, item, reason)
  if queues.generation_of(queue) then
    vectors.park(queue, epoch, item, reason)
  else
    jobs.fail(queue, epoch, item, reason)
  end
end

-- Ends a lease. With a `failure`, what it still holds has a try counted and keeps its place.
local function end_lease(queue, token, failure)
  for field, holder in pairs(base.hash_of(keys.held(queue))) do
    local held_by, since = holder:match('(%S+) (%S+)')
    if held_by == token then
      local epoch, item = field:match('([^:]+):(.+)')
      call('HDEL', keys.held(queue), field)
      call('ZADD', keys.waiting(queue, epoch), failure and since or clock.tick(), item)
      queues.refresh(queue, epoch)
      call('DEL', keys.caught_up()) -- A switch must not take the item for a new write.
      if failure and call('HINCRBY', keys.notes(queue, epoch), item, 1) >= TRIES then
        give_up(queue, epoch, item, failure .. ', ' .. TRIES .. ' times')
      end
    end
  end
  return call('ZREM', keys.leases(queue), token) == 1
end

function leases.end_lapsed(queue)
  for _, token in ipairs(clock.due(keys.leases(queue))) do
    end_lease(queue, token, 'the worker died while working on it')
  end
end

function operations.renew(args) call('ZADD', keys.leases(args.queue), 'XX', clock.now + queues.LEASE_MS, args.token) end

function operations.release(args)
  if not end_lease(args.queue, args.token, args.failure) and not args.failure then
    -- The lease lapsed, yet its worker is alive: it was paused or cut off, and the work is not to blame.
    for _, item in ipairs(args.items) do call('HDEL', keys.notes(args.queue, item[1]), item[2]) end
  end
end

return leases, operations

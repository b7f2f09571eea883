-- Renewing and ending leases, and what becomes of work that keeps failing.

local clock = require 'clock'
local jobs = require 'jobs'
local keys = require 'keys'
local queues = require 'queues'
local vectors = require 'vectors'

local call = redis.call
local leases, operations = {}, {}

local TRIES = 5
local LAPSE_KEPT_SECONDS = 24 * 3600

local function give_up(queue, epoch, item, reason)
  if queues.generation_of(queue) then
    vectors.park(queue, epoch, item, reason)
  else
    jobs.fail(queue, epoch, item, reason)
  end
end

-- Ends a lease. With a `failure`, what it still holds has a try counted and keeps its place.
local function end_lease(queue, token, failure)
  local embedding = queues.generation_of(queue)
  for _, held in ipairs(queues.held_under(queue, token)) do
    queues.put_back(queue, held, embedding and not failure and 'last' or 'in_place')
    if embedding then call('DEL', keys.caught_up()) end -- A switch must not take the item for a new write.
    if failure and call('HINCRBY', keys.notes(queue, held.epoch), held.item, 1) >= TRIES then
      give_up(queue, held.epoch, held.item, failure .. ', ' .. TRIES .. ' times')
    end
  end
  call('ZREM', keys.leases(queue), token)
end

function leases.end_lapsed(queue)
  for _, token in ipairs(clock.due(keys.leases(queue))) do
    end_lease(queue, token, 'the worker died while working on it')
    call('SET', keys.lapsed(queue, token), 1, 'EX', LAPSE_KEPT_SECONDS)
  end
end

function operations.renew(args) call('ZADD', keys.leases(args.queue), 'XX', clock.now + queues.LEASE_MS, args.token) end

function operations.release(args)
  end_lease(args.queue, args.token, args.failure)
  if call('DEL', keys.lapsed(args.queue, args.token)) == 1 and not args.failure then
    -- The lease lapsed, yet its worker is alive: it was paused or cut off, and the work is not to blame.
    for _, item in ipairs(args.items) do call('HDEL', keys.notes(args.queue, item[1]), item[2]) end
  end
end

return leases, operations

-- Accepting a job: the bounds on what may wait, and the job's place among the other scopes' jobs.

local base = require 'base'
local clock = require 'clock'
local format = require 'format'
local jobs = require 'jobs'
local keys = require 'keys'
local queues = require 'queues'
local room = require 'room'
local scopes = require 'scopes'

local call = redis.call
local operations = {}

local OPEN_SHARE = 0.8 -- of `max_waiting`; the rest is kept for scopes that have little waiting
local LONG_REQUEST = 8192 -- bytes; shorter ones are bounded by their number alone
local MOST_BYTES = 32 * 1024 * 1024 -- of one scope's long requests

local MOST_KEPT = 10000 -- of one scope's finished jobs
local FEWEST_KEPT = 100 -- the same, while Redis is short of room
local READING_MS = 10000 -- A finished job stays at least this long, for its caller to read.
local FLOOD = 1000 -- finished jobs within that time
local DROPPED_AT_ONCE = 8
local LONGEST_LIFE_MS = 600 * 1000 + base.KEPT_MS -- with the longest deadline

local function has_candidates(epoch, args)
  local documents = call('ZCARD', keys.documents(epoch))
  if args.documents and documents > 0 then return true end
  local pinned = args.kind == 'turn' and call('ZCARD', keys.pinned(epoch)) or 0
  return args.memories and call('ZCARD', keys.ids(epoch)) > documents + pinned
end

-- Why the job cannot wait, if it cannot.
local function overload(args, epoch, bytes)
  local all, own = queues.backlog(args.queue), queues.backlog(args.queue, epoch)
  local free, on_queue = args.max_waiting - all, ' waiting on the ' .. args.queue .. ' queue'
  if own >= args.max_waiting_per_scope then return own .. ' of this scope are' .. on_queue end
  -- Of the places that are kept back, a scope gets a hundredth, so that hundreds must flood to take them all.
  if free <= 0 or all >= OPEN_SHARE * args.max_waiting and own >= free / 100 then
    return all .. ' are' .. on_queue .. ', ' .. own .. ' of them of this scope; add workers or try later'
  end
  if bytes and bytes + (call('HGET', keys.waiting_bytes(args.queue), epoch) or 0) > MOST_BYTES then
    return MOST_BYTES / 2 ^ 20 .. " MiB of this scope's long messages are" .. on_queue
  end
end

-- Scopes are served in the order in which they were last served. So a quiet one goes ahead of all that flood.
local function enqueue(queue, epoch, id)
  local served = call('GET', keys.served(queue, epoch)) or base.digits(clock.microseconds - 1000 * jobs.QUIET_MS)
  call('ZADD', keys.ready(queue), 'NX', served, epoch)
  queues.enqueue(queue, epoch, id)
end

-- `erase` finds a scope's jobs in this set, which is in the order of their submission.
local function list_under(scope, id, kept_until)
  local key = scopes.jobs_key(scope)
  call('ZADD', key, clock.now + LONGEST_LIFE_MS, id)
  call('PEXPIREAT', key, math.max(kept_until, call('PEXPIRETIME', key)))
  call('ZREMRANGEBYSCORE', key, 0, clock.now)
end

local function drop_oldest_finished(key, count)
  for _, id in ipairs(call('ZRANGE', key, 0, count - 1)) do
    local status, finished, submitted = unpack(call('HMGET', keys.job(id), 'status', 'finished', 'submitted'))
    if status == 'pending' then
      call('ZADD', key, clock.now + LONGEST_LIFE_MS, id) -- It must not keep the later ones from going.
    elseif status and (finished or submitted) + READING_MS > clock.now then
      return
    else
      call('DEL', keys.job(id))
      call('ZREM', key, id)
    end
  end
end

-- Keeps one scope's finished jobs from filling Redis: its oldest give way to its next.
local function make_room(scope, epoch)
  local key = scopes.jobs_key(scope)
  local listed = call('ZCARD', key)
  if listed < FEWEST_KEPT then return end
  local finished = listed
  for _, queue in ipairs(queues.OF_JOBS) do finished = finished - queues.backlog(queue, epoch) end
  if finished < FEWEST_KEPT then return end
  local excess = finished + 1 - (room.has('kept_jobs') and MOST_KEPT or FEWEST_KEPT)
  if excess <= 0 then return end
  drop_oldest_finished(key, math.min(excess, DROPPED_AT_ONCE))
  if finished >= FLOOD and call('ZCARD', key) == listed and not room.has('flood') then
    base.refuse('Overloaded', 'Redis is nearly full, and holds ' .. finished .. ' recent results of this scope')
  end
end

-- Returns the milliseconds that the job has left, or false if it has its final status.
function operations.submit(args)
  local job, queue, request = keys.job(args.id), args.queue, base.next_raw_value()
  local fingerprint, status, deadline = unpack(call('HMGET', job, 'fingerprint', 'status', 'deadline'))
  if fingerprint == args.fingerprint then return status == 'pending' and math.max(deadline - clock.now, 0) end
  if fingerprint then base.refuse('Conflict', 'turn_id: already used for another message, history or options') end

  local own, also = scopes.epoch_of(args.scope), {}
  local needed = own and has_candidates(own, args)
  for _, scope in ipairs(args.also) do
    local epoch = scopes.epoch_of(scope)
    also[#also + 1] = epoch or nil
    needed = needed or epoch and has_candidates(epoch, args)
  end
  local epoch, bytes = own or redis.sha1hex(args.scope), #request > LONG_REQUEST and #request
  if needed and overload(args, epoch, bytes) then
    jobs.expire_overdue()
    local reason = overload(args, epoch, bytes)
    if reason then base.refuse('Overloaded', reason) end
  end
  make_room(args.scope, epoch)

  format.mark()
  deadline = clock.now + args.milliseconds
  if status then call('DEL', job) end -- what an erase left of a job with this id
  call('HSET', job, 'status', needed and 'pending' or 'complete', 'queue', queue, 'kind', args.kind,
    'label', args.turn_id, 'fingerprint', args.fingerprint, 'epoch', epoch, 'also', table.concat(also, ' '),
    'excluded', args.excluded, 'submitted', clock.now, 'deadline', deadline)
  call('PEXPIREAT', job, deadline + base.KEPT_MS)
  list_under(args.scope, args.id, deadline + base.KEPT_MS)
  if not needed then return false end

  call('HSET', job, 'last_version', call('GET', keys.version()))
  if bytes then
    call('HSET', job, 'bytes', bytes)
    jobs.add_bytes(queue, epoch, bytes)
  end
  call('SET', keys.request(args.id), request, 'PXAT', deadline)
  call('ZADD', keys.deadlines(), deadline, queue .. ' ' .. epoch .. ' ' .. args.id)
  enqueue(queue, epoch, args.id)
  if args.wakeups and call('LLEN', args.wakeups) < args.most_wakeups then
    call('LPUSH', args.wakeups, base.next_raw_value())
  end
  return args.milliseconds
end

return {}, operations

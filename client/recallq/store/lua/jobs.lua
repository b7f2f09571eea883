-- Turns and searches. Both are jobs: a request with a deadline, on the `rerank` or the `search` queue.
-- submission.lua makes a job, this file takes it to its final status, and reading.lua reads it.
--
-- A job's hash names no scope and no memory:
--   status, queue, kind           `kind` is turn, search or duplicates
--   label, fingerprint            the caller's turn id, and a digest of the request
--   epoch, also                   its scope's epoch (a stand-in if that was empty), and the further scopes' epochs
--   excluded                      digests of the memories that the caller has already
--   submitted, deadline, finished
--   last_version                  the newest version that there was at the submission
--   bytes                         the size of a long request
--   loading                       set once a worker has given it back for a further step
--   outcome, generation, token    the result, and the revision and the lease that it came from

local base = require 'base'
local changes = require 'changes'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local keys = require 'keys'
local queues = require 'queues'
local slots = require 'slots'

local call = redis.call
local jobs, operations = {}, {}

local RECENT = 1000
jobs.QUIET_MS = 10000 -- how long a scope's last claim is remembered
jobs.LATENCY_BUCKETS = { 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000 }

local function record_latency(queue, status, milliseconds)
  counts.add(queue .. ':' .. status, 1)
  counts.add(queue .. ':milliseconds', milliseconds)
  for _, bound in ipairs(jobs.LATENCY_BUCKETS) do
    if milliseconds <= bound then call('HINCRBY', keys.counts(), queue .. ':within:' .. bound, '1') end
  end
  call('LPUSH', keys.latencies(queue), milliseconds)
  call('LTRIM', keys.latencies(queue), 0, RECENT - 1)
end

function jobs.add_bytes(queue, epoch, bytes)
  local key = keys.waiting_bytes(queue)
  if call('HINCRBY', key, epoch, bytes) == 0 then call('HDEL', key, epoch) end
end

-- The first final status wins. Returns whether this one did.
function jobs.finalise(queue, epoch, id, status, ...)
  queues.dequeue(queue, epoch, id)
  call('ZREM', keys.deadlines(), queue .. ' ' .. epoch .. ' ' .. id)
  local job = call('HMGET', keys.job(id), 'status', 'submitted', 'deadline', 'bytes')
  if job[1] ~= 'pending' then return false end
  if job[4] then jobs.add_bytes(queue, epoch, -job[4]) end
  call('HSET', keys.job(id), 'status', status, 'finished', math.min(clock.now, job[3]), ...)
  call('DEL', keys.request(id))
  record_latency(queue, status, math.min(clock.now, job[3]) - job[2])
  call('PUBLISH', keys.finished(), id)
  return true
end

local function finalise_unscored(queue, epoch, id, status, code, message)
  local outcome = cjson.encode { status = status, warnings = { { code = code, message = message } } }
  jobs.finalise(queue, epoch, id, status, 'outcome', outcome)
end

function jobs.expire(queue, epoch, id)
  local kind, was_begun = unpack(call('HMGET', keys.job(id), 'kind', 'loading'))
  local message = 'No ' .. queue .. ' worker got to this before its deadline; see `recallq status`.'
  if was_begun and kind == 'duplicates' then
    message = 'The deadline came first; give it a longer one.'
  elseif was_begun then
    message = "The deadline came while the scope's index was loading. The next call goes on from there."
  end
  finalise_unscored(queue, epoch, id, 'expired', 'deadline', message)
end

function jobs.fail(queue, epoch, id, reason) finalise_unscored(queue, epoch, id, 'failed', 'error', reason) end

function jobs.expire_overdue()
  local overdue = clock.due(keys.deadlines())
  for _, entry in ipairs(overdue) do jobs.expire(entry:match('(%S+) (%S+) (%S+)')) end
  return #overdue
end

-- Only the status stays, so that whoever waits for the job gets an empty result.
function jobs.erase(id)
  local queue, epoch = unpack(call('HMGET', keys.job(id), 'queue', 'epoch'))
  if queue then jobs.finalise(queue, epoch, id, 'complete') end
  call('HDEL', keys.job(id), 'outcome', 'fingerprint', 'label', 'also', 'excluded')
end

-- The epochs and the names of a job's scopes, its own first. One that was erased or emptied is left out.
function jobs.scopes(own, also)
  local epochs, names = {}, {}
  for epoch in ((own or '') .. ' ' .. (also or '')):gmatch('%S+') do
    local name = call('GET', keys.scope_name(epoch))
    if name then epochs[#epochs + 1], names[#names + 1] = epoch, name end
  end
  return epochs, names
end

-- For each log of each scope, a worker gets the newest cursor, which spares an index that is up to date a
-- call, and how many memories lack vectors.
local function describe_scopes(queue, generation, epochs, names)
  local described = {}
  for position, epoch in ipairs(epochs) do
    local logs = {}
    for i, kind in ipairs(queue == 'search' and { 'f', 'd' } or { 'f' }) do
      local cursor = call('LINDEX', changes.log_key(generation, epoch, kind), 0)
      logs[i] = { cursor, embedded.count_missing(generation, epoch, kind) }
    end
    described[position] = { names[position], epoch, logs }
  end
  return described
end

local function describe(queue, epoch, id)
  local job, active = base.hash_of(keys.job(id)), slots.state.active
  return {
    { id, job.label, job.kind or '', active.profile, active.revision, active.generation, epoch },
    call('GET', keys.request(id)),
    job.deadline - clock.now,
    job.deadline - job.submitted,
    job.last_version or base.digits(1000 * job.submitted),
    queues.has_waiting(queue),
    describe_scopes(queue, active.generation, jobs.scopes(epoch, job.also)),
  }
end

local function milliseconds_left(id) return call('PEXPIRETIME', keys.request(id)) - clock.now end

-- Takes the next job, provided that the worker has the active profile: that pins the job to it.
function operations.claim(args)
  local queue = args.queue
  if call('ZSCORE', keys.leases(queue), args.token) then
    -- The reply to this very claim was lost. Its job goes back to the front, and is taken again below.
    for _, held in ipairs(queues.held_under(queue, args.token)) do queues.put_back(queue, held, 'first') end
    call('ZREM', keys.leases(queue), args.token)
  end
  if not args.loaded[slots.state.active.profile or ''] then return false end
  for _ = 1, base.PAGE do
    local epoch, id = queues.peek(queue)
    if not epoch then break end
    -- A job that is unlikely to finish gives way to the others, so that overload wastes no scoring.
    local left = milliseconds_left(id)
    if left > args.needed_ms or left > 0 and queues.count_waiting(queue) == 1 then
      queues.hold(queue, args.token, epoch, id)
      call('SET', keys.served(queue, epoch), base.digits(clock.microseconds), 'PX', jobs.QUIET_MS)
      return describe(queue, epoch, id)
    end
    jobs.expire(queue, epoch, id)
  end
  return false
end

-- Gives back a job whose indexes need another step. It stays the first of its scope, behind the other scopes.
function operations.give_back(args)
  for _, held in ipairs(queues.held_under(args.queue, args.token)) do
    queues.put_back(args.queue, held, 'in_place')
    if milliseconds_left(held.item) > 0 then call('HSET', keys.job(held.item), 'loading', 1) end
  end
  call('ZREM', keys.leases(args.queue), args.token)
end

-- Returns whether this lease gave the job its outcome. A lease holds one job, so this ends it too.
function operations.finish(args)
  local queue, epoch, id = args.queue, args.epoch, args.id
  if not queues.holds(queue, args.token, epoch, id) then return call('HGET', keys.job(id), 'token') == args.token end
  call('ZREM', keys.leases(queue), args.token)
  if milliseconds_left(id) < 0 then return jobs.expire(queue, epoch, id) end
  counts.add(queue .. ':pairs', args.pairs)
  return jobs.finalise(queue, epoch, id, args.status,
    'outcome', base.next_raw_value(), 'generation', args.generation, 'token', args.token)
end

return jobs, operations

-- Turns and searches. Both are jobs: a request with a deadline, on the `rerank` or the `search` queue.
-- A job's hash holds the caller's turn id in the field `label`.

local base = require 'base'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local format = require 'format'
local keys = require 'keys'
local queues = require 'queues'
local records = require 'records'
local removal = require 'removal'
local scopes = require 'scopes'
local slots = require 'slots'

local call = redis.call
local jobs, operations = {}, {}

local RECENT = 1000
jobs.LATENCY_BUCKETS = { 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000 }

local function record_latency(queue, status, milliseconds)
  counts.add(queue .. ':' .. status, 1)
  counts.add(queue .. ':milliseconds', milliseconds)
  for _, bound in ipairs(jobs.LATENCY_BUCKETS) do
    counts.add(queue .. ':within:' .. bound, milliseconds <= bound and 1 or 0)
  end
  call('LPUSH', keys.latencies(queue), milliseconds)
  call('LTRIM', keys.latencies(queue), 0, RECENT - 1)
end

-- The first final status wins. Returns whether this one did.
function jobs.finalise(queue, epoch, id, status, ...)
  queues.dequeue(queue, epoch, id)
  call('ZREM', keys.deadlines(), queue .. ' ' .. epoch .. ' ' .. id)
  local job = call('HMGET', keys.job(id), 'status', 'submitted', 'deadline')
  if job[1] ~= 'pending' then return false end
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

local function expire(queue, epoch, id)
  finalise_unscored(queue, epoch, id, 'expired', 'deadline',
    'no ' .. queue .. ' worker got to this before its deadline; see `recallq status`')
end

function jobs.fail(queue, epoch, id, reason) finalise_unscored(queue, epoch, id, 'failed', 'error', reason) end

function jobs.expire_overdue()
  local overdue = clock.due(keys.deadlines())
  for _, entry in ipairs(overdue) do expire(entry:match('(%S+) (%S+) (%S+)')) end
  return #overdue
end

local function has_candidates(queue, epoch)
  local documents = call('ZCARD', keys.documents(epoch))
  if queue == 'search' then return documents > 0 end
  return call('ZCARD', keys.ids(epoch)) > documents + call('ZCARD', keys.pinned(epoch))
end

-- Returns whether a worker is needed.
function operations.submit(args)
  local job, queue, epoch = keys.job(args.id), args.queue, scopes.epoch_of(args.scope)
  local fingerprint = call('HGET', job, 'fingerprint')
  if fingerprint == args.fingerprint then return call('HGET', job, 'status') == 'pending' end
  if fingerprint then base.refuse('Conflict', 'turn_id: already used for another message, history or options') end
  local needed = epoch and not args.blank and has_candidates(queue, epoch)
  if needed then
    jobs.expire_overdue()
    if queues.backlog(queue) >= args.max_waiting then
      base.refuse('Overloaded', args.max_waiting .. ' are waiting on the ' .. queue .. ' queue; ' ..
        'add workers or try later')
    elseif queues.backlog(queue, epoch) >= args.max_waiting_per_scope then
      base.refuse('Overloaded', args.max_waiting_per_scope .. ' of this scope are waiting on the ' .. queue .. ' queue')
    end
  end

  format.mark()
  local deadline = clock.now + args.milliseconds
  call('HSET', job, 'status', needed and 'pending' or 'complete', 'fingerprint', args.fingerprint,
    'label', args.turn_id, 'queue', queue, 'epoch', epoch or '', 'submitted', clock.now, 'deadline', deadline)
  call('PEXPIREAT', job, deadline + base.KEPT_MS)
  local of_scope = scopes.jobs_key(args.scope)
  call('ZREMRANGEBYSCORE', of_scope, 0, clock.now)
  call('ZADD', of_scope, deadline + base.KEPT_MS, args.id)
  call('PEXPIREAT', of_scope, math.max(deadline + base.KEPT_MS, call('PEXPIRETIME', of_scope)))
  if needed then
    call('SET', keys.request(args.id), base.next_raw_value(), 'PXAT', deadline)
    call('ZADD', keys.deadlines(), deadline, queue .. ' ' .. epoch .. ' ' .. args.id)
    queues.enqueue(queue, epoch, args.id)
  end
  return needed
end

-- Takes the next job, provided that the worker has the active profile: that pins the job to it.
function operations.claim(args)
  local queue, profile = args.queue, slots.state.active.profile
  if not args.loaded[profile or ''] then return false end
  for _ = 1, base.PAGE do
    local epoch, id = queues.peek(queue)
    if not epoch then break end
    local left = (call('HGET', keys.job(id), 'deadline') or 0) - clock.now
    -- A job that is unlikely to finish gives way to the others, so that overload wastes no scoring.
    local others_wait = queues.count_waiting(queue) > 1
    local request = call('GET', keys.request(id))
    if request and left > (others_wait and args.needed_ms or 0) then
      queues.hold(queue, args.token, epoch, id)
      removal.remove_expired(epoch)
      local generation = slots.state.active.generation
      local unembedded = embedded.count_missing(generation, epoch, queue == 'search' and 'd' or 'f')
      local screen_off = call('HEXISTS', keys.audit(profile), 'off')
      local turn_id = call('HGET', keys.job(id), 'label')
      return { id, turn_id, profile, generation, epoch, request, left, screen_off, unembedded }
    end
    expire(queue, epoch, id)
  end
  return false
end

-- A lease holds one job, so this ends it too.
function operations.finish(args)
  local queue, epoch, id = args.queue, args.epoch, args.id
  if not queues.holds(queue, args.token, epoch, id) then return false end
  call('ZREM', keys.leases(queue), args.token)
  if tonumber(call('HGET', keys.job(id), 'deadline') or 0) < clock.now then return expire(queue, epoch, id) end
  counts.add(queue .. ':pairs', args.pairs)
  return jobs.finalise(queue, epoch, id, args.status, 'outcome', base.next_raw_value(), 'generation', args.generation)
end

-- What an outcome's versions stand for now: version, record, and for a passage its position and cut.
local function resolve(epoch, generation, outcome)
  local resolved = {}
  for _, part in ipairs { 'verdicts', 'warnings' } do
    for _, entry in ipairs(outcome[part] or {}) do
      local version = entry.version and records.successor_of(epoch, base.digits(entry.version))
      local record = version and records.live(epoch, version)
      if record then
        local cut = entry.passage and call('HGET', keys.passages(generation, epoch, version), entry.passage)
        cut = cut and cut:sub(records.DIGEST + 1)
        table.insert(resolved, { base.digits(entry.version), record, entry.passage or false, cut or false })
      end
    end
  end
  return resolved
end

-- Returns the status, the milliseconds left or taken, the outcome, what it names, and the pinned facts.
function operations.read(args)
  local job = base.hash_of(keys.job(args.id))
  if not job.status then
    base.refuse('UnknownTurn', 'this scope has no such turn; a selection is kept for 15 minutes past its deadline')
  elseif job.status == 'pending' then
    if tonumber(job.deadline) > clock.now then return { 'pending', job.deadline - clock.now, false, {}, {} } end
    expire(job.queue, job.epoch, args.id)
    job = base.hash_of(keys.job(args.id))
  end
  local epoch, resolved, pinned = scopes.epoch_of(args.scope), {}, {}
  if epoch and job.outcome then resolved = resolve(epoch, job.generation, cjson.decode(job.outcome)) end
  if epoch and job.queue == 'rerank' then
    for _, version in ipairs(call('ZRANGE', keys.pinned(epoch), 0, -1)) do
      pinned[#pinned + 1] = records.live(epoch, version) or nil
    end
  end
  return { job.status, (job.finished or job.submitted) - job.submitted, job.outcome or false, resolved, pinned }
end

return jobs, operations

-- Turns and searches. Both are jobs: a request with a deadline, on the `rerank` or the `search` queue.
--
--   job:ID          status, queue, epoch, times, and later the outcome
--   job:ID:request  the user's text; it expires at the deadline even if nobody is there to delete it
--   jobs:SCOPE      a scope's jobs, for `erase`        deadlines  pending jobs, by deadline

local JOB_QUEUES = { 'rerank', 'search' }
local RECENT = 1000
local LATENCY_BUCKETS = { 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000 }

local function record_latency(queue, status, milliseconds)
  count(queue .. ':' .. status, 1)
  count(queue .. ':milliseconds', milliseconds)
  for _, bound in ipairs(LATENCY_BUCKETS) do count(queue .. ':within:' .. bound, milliseconds <= bound and 1 or 0) end
  call('LPUSH', key(queue, 'latencies'), milliseconds)
  call('LTRIM', key(queue, 'latencies'), 0, RECENT - 1)
end

-- The first final status wins. Returns whether this one did.
local function finalise(queue, epoch, id, status, ...)
  dequeue(queue, epoch, id)
  call('ZREM', key('deadlines'), queue .. ' ' .. epoch .. ' ' .. id)
  local job = call('HMGET', key('job', id), 'status', 'submitted', 'deadline')
  if job[1] ~= 'pending' then return false end
  call('HSET', key('job', id), 'status', status, 'finished', math.min(now, job[3]), ...)
  call('DEL', key('job', id, 'request'))
  record_latency(queue, status, math.min(now, job[3]) - job[2])
  call('PUBLISH', key('finished'), id)
  return true
end

local function finalise_unscored(queue, epoch, id, status, code, message)
  local outcome = cjson.encode { status = status, warnings = { { code = code, message = message } } }
  finalise(queue, epoch, id, status, 'outcome', outcome)
end

local function expire(queue, epoch, id)
  finalise_unscored(queue, epoch, id, 'expired', 'deadline',
    'no ' .. queue .. ' worker got to this before its deadline; see `recallq status`')
end

local function fail(queue, epoch, id, reason) finalise_unscored(queue, epoch, id, 'failed', 'error', reason) end
give_up.rerank, give_up.search = fail, fail

local function expire_overdue()
  local overdue = due(key('deadlines'))
  for _, entry in ipairs(overdue) do expire(entry:match('(%S+) (%S+) (%S+)')) end
  return #overdue
end

local function has_candidates(queue, epoch)
  local documents = call('ZCARD', scope_key(epoch, 'documents'))
  if queue == 'search' then return documents > 0 end
  return call('ZCARD', scope_key(epoch, 'ids')) > documents + call('ZCARD', scope_key(epoch, 'pinned'))
end

-- Returns whether a worker is needed.
function operations.submit(args)
  local job, queue, epoch = key('job', args.id), args.queue, epoch_of(args.scope)
  local fingerprint = call('HGET', job, 'fingerprint')
  if fingerprint == args.fingerprint then return call('HGET', job, 'status') == 'pending' end
  if fingerprint then refuse('Conflict', 'turn_id: already used for another message, history or options') end
  local needed = epoch and not args.blank and has_candidates(queue, epoch)
  if needed then
    expire_overdue()
    if backlog(queue) >= args.max_waiting then
      refuse('Overloaded', args.max_waiting .. ' are waiting on the ' .. queue .. ' queue; add workers or try later')
    elseif backlog(queue, epoch) >= args.max_waiting_per_scope then
      refuse('Overloaded', args.max_waiting_per_scope .. ' of this scope are waiting on the ' .. queue .. ' queue')
    end
  end

  mark_format()
  local deadline = now + args.milliseconds
  call('HSET', job, 'status', needed and 'pending' or 'complete', 'fingerprint', args.fingerprint,
    'label', args.label, 'queue', queue, 'epoch', epoch or '', 'submitted', now, 'deadline', deadline)
  call('PEXPIREAT', job, deadline + KEPT_MS)
  local jobs = jobs_of(args.scope)
  call('ZREMRANGEBYSCORE', jobs, 0, now)
  call('ZADD', jobs, deadline + KEPT_MS, args.id)
  call('PEXPIREAT', jobs, math.max(deadline + KEPT_MS, call('PEXPIRETIME', jobs)))
  if needed then
    call('SET', key('job', args.id, 'request'), next_raw_value(), 'PXAT', deadline)
    call('ZADD', key('deadlines'), deadline, queue .. ' ' .. epoch .. ' ' .. args.id)
    enqueue(queue, epoch, args.id)
  end
  return needed
end

-- Takes the next job, provided that the worker has the active profile: that pins the job to it.
function operations.claim_job(args)
  local queue, profile = args.queue, state.active.profile
  if not args.loaded[profile or ''] then return false end
  for _ = 1, PAGE do
    local epoch, id = peek(queue)
    if not epoch then break end
    local left = (call('HGET', key('job', id), 'deadline') or 0) - now
    -- A job that is unlikely to finish gives way to the others, so that overload wastes no scoring.
    local others_wait = count_waiting(queue) > 1
    local request = call('GET', key('job', id, 'request'))
    if request and left > (others_wait and args.needed_ms or 0) then
      hold(queue, args.token, epoch, id)
      remove_expired(epoch)
      local generation = state.active.generation
      local unembedded = count_unembedded(generation, epoch, queue == 'search' and 'd' or 'f')
      local screen_off = call('HEXISTS', key('audit', profile), 'off')
      local label = call('HGET', key('job', id), 'label')
      return { id, label, profile, generation, epoch, request, left, screen_off, unembedded }
    end
    expire(queue, epoch, id)
  end
  return false
end

-- A lease holds one job, so this ends it too.
function operations.finish(args)
  local queue, epoch, id = args.queue, args.epoch, args.id
  if not holds(queue, args.token, epoch, id) then return false end
  call('ZREM', key(queue, 'leases'), args.token)
  if tonumber(call('HGET', key('job', id), 'deadline') or 0) < now then return expire(queue, epoch, id) end
  count(queue .. ':pairs', args.pairs)
  return finalise(queue, epoch, id, args.status, 'outcome', next_raw_value(), 'generation', args.generation)
end

-- What an outcome's versions stand for now: version, record, and for a passage its position and cut.
local function resolve(epoch, generation, outcome)
  local resolved = {}
  for _, part in ipairs { 'verdicts', 'warnings' } do
    for _, entry in ipairs(outcome[part] or {}) do
      local version = entry.version and successor_of(epoch, digits(entry.version))
      local record = version and live_record(epoch, version)
      if record then
        local cut = entry.passage and call('HGET', passages_key(generation, epoch, version), entry.passage)
        cut = cut and cut:sub(DIGEST + 1)
        table.insert(resolved, { digits(entry.version), record, entry.passage or false, cut or false })
      end
    end
  end
  return resolved
end

-- Returns the status, the milliseconds left or taken, the outcome, what it names, and the pinned facts.
function operations.read(args)
  local job = hash_of(key('job', args.id))
  if not job.status then
    refuse('UnknownTurn', 'this scope has no such turn; a selection is kept for 15 minutes past its deadline')
  elseif job.status == 'pending' then
    if tonumber(job.deadline) > now then return { 'pending', job.deadline - now, false, {}, {} } end
    expire(job.queue, job.epoch, args.id)
    job = hash_of(key('job', args.id))
  end
  local epoch, resolved, pinned = epoch_of(args.scope), {}, {}
  if epoch and job.outcome then resolved = resolve(epoch, job.generation, cjson.decode(job.outcome)) end
  if epoch and job.queue == 'rerank' then
    for _, version in ipairs(call('ZRANGE', scope_key(epoch, 'pinned'), 0, -1)) do
      pinned[#pinned + 1] = live_record(epoch, version) or nil
    end
  end
  return { job.status, (job.finished or job.submitted) - job.submitted, job.outcome or false, resolved, pinned }
end

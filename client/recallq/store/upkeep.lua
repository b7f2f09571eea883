-- What keeps a deployment going and in view: the sweep, workers' reports, the screen's audit and the status.

local TRAFFIC_LENGTH = 20000
local TRAFFIC_KEPT_SECONDS = 30 * 24 * 3600
local AUDIT_SLACK = 6 -- picks that a screen may lose beyond its target, so that chance alone does not end it

-- Every queue that workers serve, with the name of the Celery queue that wakes them.
local function served_queues()
  local queues = {}
  for _, name in ipairs(JOB_QUEUES) do queues[name] = name end
  for _, generation in ipairs(live_generations()) do
    for _, name in ipairs { 'embed', 'bulk' } do queues[revision_queue(generation, name)] = name end
  end
  return queues
end

-- Returns whether there is more to sweep, and the Celery queues that have unclaimed work.
function operations.sweep()
  local unclaimed, swept = {}, expire_overdue()
  for _, epoch in ipairs(due(key('expiring'))) do
    if swept < PAGE then swept = swept + remove_expired(epoch) end
  end
  for queue, name in pairs(served_queues()) do
    end_lapsed_leases(queue)
    if has_waiting(queue) or name == 'bulk' and needs_backfill(generation_of(queue)) then table.insert(unclaimed, name) end
  end
  activate_if_ready()
  return { swept >= PAGE or operations.purge() or operations.drop_page(), unclaimed }
end

function operations.report(args)
  args.report.seen = now
  call('HSET', key('workers'), args.name, cjson.encode(args.report))
end

function operations.sign_off(args) call('HDEL', key('workers'), args.name) end

function operations.ready()
  for _, worker in pairs(live_workers()) do
    if worker.queue == 'rerank' and worker.loaded[state.active.profile or ''] then return true end
  end
  return false
end

-- Keeps a turn's evidence. `debt` is a one-sided cumulative sum of picks lost beyond the screen's target:
-- a good past buys no credit, so a screen that goes bad is caught as quickly as one that starts bad.
function operations.audit(args)
  call('XADD', key('traffic', args.traffic), 'MAXLEN', '~', TRAFFIC_LENGTH, '*', 'evidence', next_raw_value())
  call('EXPIRE', key('traffic', args.traffic), TRAFFIC_KEPT_SECONDS)
  if not args.target then return end
  local audit = key('audit', args.profile)
  call('HINCRBY', audit, 'selected', args.selected)
  call('HINCRBY', audit, 'kept', args.kept)
  local debt = math.max(0, (call('HGET', audit, 'debt') or 0) + args.target * args.selected - args.kept)
  call('HSET', audit, 'debt', debt)
  return debt > AUDIT_SLACK and call('HSETNX', audit, 'off', 1)
end

function operations.traffic(args)
  return call('XRANGE', key('traffic', args.traffic), '(' .. args.after, '+', 'COUNT', PAGE)
end

-- The first caller's logits become the reference for that reranker.
function operations.reference_logits(args)
  call('HSETNX', key('references'), args.reranker, next_raw_value())
  return call('HGET', key('references'), args.reranker)
end

function operations.has_reference(args) return call('HEXISTS', key('references'), args.reranker) end

function operations.status()
  local queues, parked, latencies = {}, {}, {}
  for queue, name in pairs(served_queues()) do
    local oldest = lowest_score(key(queue, 'oldest'))
    local total = queues[name] or { backlog = 0, oldest_seconds = 0 }
    total.backlog = total.backlog + backlog(queue)
    total.oldest_seconds = math.max(total.oldest_seconds, oldest and (microseconds - oldest) / 1e6 or 0)
    queues[name] = total
  end
  for _, generation in ipairs(live_generations()) do parked[generation] = backlog(revision_queue(generation, 'parked')) end
  for _, name in ipairs(JOB_QUEUES) do latencies[name] = table.concat(call('LRANGE', key(name, 'latencies'), 0, -1), ' ') end
  return cjson.encode {
    state = state,
    workers = live_workers(),
    queues = queues,
    parked = parked,
    latencies = latencies,
    scopes = call('ZCARD', key('scopes')),
    counts = hash_of(key('counts')),
    audit = hash_of(key('audit', state.active.profile or '')),
  }
end

-- Called last, when every operation is defined.
local result = operations[ARGV[2]](cjson.decode(ARGV[3]))
mark_changed_logs()
return result

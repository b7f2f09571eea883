-- The status of the whole deployment, in the shape of `DeploymentStatus` in status.py.

local base = require 'base'
local clock = require 'clock'
local counts = require 'counts'
local jobs = require 'jobs'
local keys = require 'keys'
local queues = require 'queues'
local slots = require 'slots'
local workers = require 'workers'

local call = redis.call
local operations = {}

local function backlogs()
  local totals = {}
  for queue, name in pairs(queues.served()) do
    local oldest = base.lowest_score(keys.oldest(queue))
    local total = totals[name] or { backlog = 0, oldest_seconds = 0 }
    total.backlog = total.backlog + queues.backlog(queue)
    total.oldest_seconds = math.max(total.oldest_seconds, oldest and (clock.microseconds - oldest) / 1e6 or 0)
    totals[name] = total
  end
  return totals
end

local function job_totals(queue)
  local finished, within = {}, {}
  for _, status in ipairs { 'complete', 'partial', 'expired', 'failed' } do
    finished[status] = counts.get(queue .. ':' .. status)
  end
  for _, bound in ipairs(jobs.LATENCY_BUCKETS) do within[tostring(bound)] = counts.get(queue .. ':within:' .. bound) end
  return {
    finished = finished,
    within = within,
    pairs = counts.get(queue .. ':pairs'),
    milliseconds = counts.get(queue .. ':milliseconds'),
    latencies = table.concat(call('LRANGE', keys.latencies(queue), 0, -1), ' '),
  }
end

function operations.status()
  local status = {
    state = slots.state,
    workers = workers.live(),
    queues = backlogs(),
    scopes = call('ZCARD', keys.scopes()),
    audit = base.hash_of(keys.audit(slots.state.active.profile or '')),
    embedded = {},
    parked = {},
    jobs = {},
  }
  for _, name in ipairs { 'memories', 'documents', 'document_bytes', 'embeddings' } do
    status[name] = counts.get(name)
  end
  for _, generation in ipairs(slots.stored_generations()) do
    status.embedded[generation] = counts.get('embedded:' .. generation)
  end
  for _, generation in ipairs(slots.live_generations()) do
    status.parked[generation] = queues.backlog(queues.of_revision(generation, 'parked'))
  end
  for _, queue in ipairs(queues.OF_JOBS) do status.jobs[queue] = job_totals(queue) end
  return cjson.encode(status)
end

return {}, operations

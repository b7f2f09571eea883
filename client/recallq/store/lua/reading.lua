-- Reading a job: its outcome, and what the versions in it stand for now.

local base = require 'base'
local clock = require 'clock'
local jobs = require 'jobs'
local keys = require 'keys'
local passages = require 'passages'
local records = require 'records'
local scopes = require 'scopes'

local call = redis.call
local operations = {}

-- The scope's position among the epochs, the version that now stands for this one, and its live record.
local function locate(epochs, version)
  for position, epoch in ipairs(epochs) do
    local current = records.successor_of(epoch, version)
    local record = records.live(epoch, current)
    if record and not records.is_retired(record) then return position, current, record end
  end
end

local function resolve(epochs, generation, outcome)
  local resolved = {}
  for _, part in ipairs { 'verdicts', 'warnings' } do
    for _, entry in ipairs(outcome[part] or {}) do
      if entry.version then
        local version = base.digits(entry.version)
        local position, current, record = locate(epochs, version)
        if record then
          local cut = entry.passage and passages.cut(generation, epochs[position], version, current, entry.passage)
          table.insert(resolved, { version, position, record, entry.passage or false, cut or false })
        end
      end
    end
  end
  return resolved
end

local function pinned_facts(epochs)
  local pinned = {}
  for position, epoch in ipairs(epochs) do
    for _, version in ipairs(call('ZRANGE', keys.pinned(epoch), 0, -1)) do
      local record = records.live(epoch, version)
      if record then table.insert(pinned, { position, record }) end
    end
  end
  return pinned
end

-- Returns false for an unknown job, and else the status and the milliseconds left. Once it is final: the status,
-- the milliseconds taken, the outcome, the scopes' names, what the outcome names, the pinned facts and the
-- digests of the excluded memories.
local function read(args)
  local job = base.hash_of(keys.job(args.id))
  if not job.status then return false end
  if job.status == 'pending' then
    if tonumber(job.deadline) > clock.now then return { 'pending', job.deadline - clock.now } end
    jobs.expire(job.queue, job.epoch, args.id)
    job = base.hash_of(keys.job(args.id))
  end
  local epochs, names = jobs.scopes(scopes.epoch_of(args.scope), job.also)
  return {
    job.status,
    (job.finished or job.submitted) - job.submitted,
    job.outcome or false,
    names,
    job.outcome and resolve(epochs, job.generation, cjson.decode(job.outcome)) or {},
    job.queue == 'rerank' and pinned_facts(epochs) or {},
    job.excluded or '',
  }
end

-- Reads as many of the jobs as fit a page.
function operations.read(args)
  local readings, items, bytes = {}, 0, 0
  for i, job in ipairs(args.jobs) do
    local reading = read(job)
    readings[i] = reading
    if reading and reading[1] ~= 'pending' then
      local named, pinned = reading[5], reading[6]
      for _, entry in ipairs(named) do bytes = bytes + #entry[3] end
      for _, entry in ipairs(pinned) do bytes = bytes + #entry[2] end
      items = items + #named + #pinned
      if items >= base.PAGE or bytes >= base.PAGE_BYTES then break end
    end
  end
  return readings
end

-- The live record of each version, or false, for as many of them as fit a page.
function operations.records(args)
  local epochs, page, bytes = { scopes.epoch_of(args.scope) or nil }, {}, 0
  for i, version in ipairs(args.versions) do
    local _, _, record = locate(epochs, version)
    page[i] = record or false
    bytes = bytes + #(page[i] or '')
    if bytes > base.PAGE_BYTES then break end
  end
  return page
end

-- Those of the jobs that are no longer pending.
function operations.finished(args)
  local finished = {}
  for _, id in ipairs(args.ids) do
    if call('HGET', keys.job(id), 'status') ~= 'pending' then table.insert(finished, id) end
  end
  return finished
end

return {}, operations

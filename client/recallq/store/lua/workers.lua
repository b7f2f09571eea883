-- What workers report of themselves.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'
local slots = require 'slots'

local call = redis.call
local workers, operations = {}, {}

local SILENCE_MS = 5000 -- a worker that has not reported for this long is taken for gone

function workers.live()
  local live = {}
  for name, report in pairs(base.hash_of(keys.workers())) do
    report = cjson.decode(report)
    if clock.now - report.seen < SILENCE_MS then live[name] = report else call('HDEL', keys.workers(), name) end
  end
  return live
end

function operations.report(args)
  args.report.seen = clock.now
  call('HSET', keys.workers(), args.name, cjson.encode(args.report))
end

function operations.sign_off(args) call('HDEL', keys.workers(), args.name) end

function operations.ready()
  for _, worker in pairs(workers.live()) do
    if worker.queue == 'rerank' and worker.loaded[slots.state.active.profile or ''] then return true end
  end
  return false
end

return workers, operations

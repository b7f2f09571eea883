-- What workers report of themselves, and whether they would answer a turn.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'
local queues = require 'queues'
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

function operations.why_not_ready(args)
  if queues.backlog('rerank') >= args.max_waiting then return 'the queue of turns is full; add rerank workers' end
  local reason = 'no rerank worker is running'
  for _, worker in pairs(workers.live()) do
    if worker.queue == 'rerank' then
      local loaded = worker.loaded[slots.state.active.profile or '']
      if loaded and worker.listening then return false end
      reason = loaded and 'no rerank worker is connected to the broker' or 'no rerank worker has its models yet'
    end
  end
  return reason
end

return workers, operations

-- The sweep: a page of whatever is overdue. Every worker runs it twice a second.

local base = require 'base'
local clock = require 'clock'
local erasure = require 'erasure'
local jobs = require 'jobs'
local keys = require 'keys'
local leases = require 'leases'
local queues = require 'queues'
local removal = require 'removal'
local revisions = require 'revisions'

local operations = {}

-- Returns whether there is more to sweep, and the Celery queues that have unclaimed work.
function operations.sweep()
  local unclaimed, swept = {}, jobs.expire_overdue()
  for _, epoch in ipairs(clock.due(keys.expiring())) do
    if swept < base.PAGE then swept = swept + removal.remove_expired(epoch) end
  end
  for queue, name in pairs(queues.served()) do
    leases.end_lapsed(queue)
    if queues.has_waiting(queue) or name == 'bulk' and revisions.needs_backfill(queues.generation_of(queue)) then
      table.insert(unclaimed, name)
    end
  end
  revisions.activate_if_ready()
  return { swept >= base.PAGE or erasure.purge() or revisions.drop_page(), unclaimed }
end

return {}, operations

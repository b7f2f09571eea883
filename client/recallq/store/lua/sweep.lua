-- The sweep: a page of whatever is overdue. Every worker runs it twice a second.

local base = require 'base'
local erasure = require 'erasure'
local jobs = require 'jobs'
local leases = require 'leases'
local queues = require 'queues'
local removal = require 'removal'
local revisions = require 'revisions'
local staging = require 'staging'

local operations = {}

-- Returns whether there is more to sweep, and the Celery queues that have unclaimed work.
function operations.sweep()
  local unclaimed, more = {}, jobs.expire_overdue() >= base.PAGE or removal.sweep()
  for queue, name in pairs(queues.served()) do
    leases.end_lapsed(queue)
    if queues.has_waiting(queue) or name == 'bulk' and revisions.needs_backfill(queues.generation_of(queue)) then
      table.insert(unclaimed, name)
    end
  end
  revisions.activate_if_ready()
  return { more or staging.sweep() or erasure.purge() or revisions.drop_page(), unclaimed }
end

return {}, operations

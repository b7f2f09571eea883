-- Erasing a scope. The first step makes all of it unreachable; `purge` then deletes the rest in pages,
-- and any sweeper finishes a purge whose caller died.

local base = require 'base'
local embedded = require 'embedded'
local jobs = require 'jobs'
local keys = require 'keys'
local removal = require 'removal'
local scopes = require 'scopes'
local slots = require 'slots'
local staging = require 'staging'

local call = redis.call
local erasure, operations = {}, {}

function operations.erase(args)
  if staging.apply_page(args.scope) then return base.AGAIN end
  staging.discard(args.scope)
  local epoch = scopes.epoch_of(args.scope)
  local erased = epoch and removal.close_scope(epoch) or 0
  epoch = epoch or args.fresh_epoch
  call('DEL', scopes.emptied_key(args.scope))
  base.rename(scopes.jobs_key(args.scope), keys.erased_jobs(epoch))
  call('HSET', keys.erasing(), epoch, table.concat(slots.stored_generations(), ' '))
  return erased
end

-- Returns whether there was anything to purge.
function erasure.purge()
  local epoch, generations = unpack(call('HRANDFIELD', keys.erasing(), 1, 'WITHVALUES'))
  if not epoch then return false end
  local documents = call('ZPOPMIN', keys.documents(epoch), base.PAGE / 4)
  for i = 1, #documents, 2 do
    removal.drop_text(epoch, documents[i])
    for generation in generations:gmatch('%S+') do embedded.drop_passages(generation, epoch, documents[i]) end
  end
  local ids = call('ZPOPMIN', keys.erased_jobs(epoch), base.PAGE / 4)
  for i = 1, #ids, 2 do jobs.erase(ids[i]) end
  if #documents + #ids == 0 then call('HDEL', keys.erasing(), epoch) end
  return true
end

operations.purge = erasure.purge

return erasure, operations

-- Erasing a scope. The first step makes all of it unreachable; `purge` then deletes the rest in pages,
-- and any sweeper finishes a purge whose caller died.

function operations.erase(args)
  local epoch = epoch_of(args.scope)
  local erased = epoch and close_scope(epoch) or 0
  epoch = epoch or args.fresh_epoch
  call('DEL', emptied_key(args.scope))
  rename(jobs_of(args.scope), scope_key(epoch, 'jobs'))
  call('HSET', key('erasing'), epoch, table.concat(stored_generations(), ' '))
  return erased
end

-- Returns whether there was anything to purge.
function operations.purge()
  local epoch, generations = unpack(call('HRANDFIELD', key('erasing'), 1, 'WITHVALUES'))
  if not epoch then return false end
  local documents = call('ZPOPMIN', scope_key(epoch, 'documents'), PAGE / 4)
  for i = 1, #documents, 2 do
    drop_text(epoch, documents[i])
    for generation in generations:gmatch('%S+') do drop_passages(generation, epoch, documents[i]) end
  end
  local jobs = call('ZPOPMIN', scope_key(epoch, 'jobs'), PAGE / 4)
  for i = 1, #jobs, 2 do
    -- Only the status stays, so that whoever waits for the turn gets an empty selection.
    local queue, job_epoch = unpack(call('HMGET', key('job', jobs[i]), 'queue', 'epoch'))
    if queue then finalise(queue, job_epoch, jobs[i], 'complete') end
    call('HDEL', key('job', jobs[i]), 'outcome', 'fingerprint', 'label')
  end
  if #documents + #jobs == 0 then call('HDEL', key('erasing'), epoch) end
  return true
end

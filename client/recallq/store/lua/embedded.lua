-- Which memories a revision has embedded. `kind` is 'd' for documents, and anything else for facts and skills.

local changes = require 'changes'
local counts = require 'counts'
local keys = require 'keys'
local queues = require 'queues'

local call = redis.call
local embedded = {}

function embedded.key(generation, epoch, kind)
  return (kind == 'd' and keys.embedded_documents or keys.vectors)(generation, epoch)
end

function embedded.set(generation, epoch, kind, version, value)
  counts.add('embedded:' .. generation, call('HSET', embedded.key(generation, epoch, kind), version, value))
  changes.log(generation, epoch, kind, version)
end

function embedded.dequeue(generation, epoch, version)
  for _, name in ipairs(queues.OF_REVISIONS) do queues.dequeue(queues.of_revision(generation, name), epoch, version) end
end

function embedded.count_missing(generation, epoch, kind)
  local stored = call('ZCARD', keys.documents(epoch))
  if kind ~= 'd' then stored = call('ZCARD', keys.ids(epoch)) - stored end
  return stored - call('HLEN', embedded.key(generation, epoch, kind))
end

function embedded.drop_passages(generation, epoch, version)
  call('UNLINK', keys.passages(generation, epoch, version), keys.spare_passages(generation, epoch, version))
end

function embedded.drop_scope(generation, epoch)
  for _, kind in ipairs { 'f', 'd' } do
    counts.add('embedded:' .. generation, 0 - call('HLEN', embedded.key(generation, epoch, kind)))
    call('UNLINK', embedded.key(generation, epoch, kind), changes.log_key(generation, epoch, kind))
  end
  for _, name in ipairs(queues.OF_REVISIONS) do queues.clear(queues.of_revision(generation, name), epoch) end
end

return embedded

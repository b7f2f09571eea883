-- Reading vectors and passages back for an index, and finding what it still lacks.

local base = require 'base'
local clock = require 'clock'
local embedded = require 'embedded'
local keys = require 'keys'
local passages = require 'passages'
local queues = require 'queues'
local records = require 'records'
local scopes = require 'scopes'
local slots = require 'slots'

local LOADED_BYTES = 1024 * 1024
local MOST_GAPS = 10000

local call = redis.call
local operations = {}

local function has_expired_memories(epoch)
  return (base.lowest_score(keys.expiries(epoch)) or math.huge) <= clock.now
end

-- The facts and skills among the versions, with their vectors. Those without are left out unless asked for.
-- Also returns how many of the versions that page answers for.
function operations.memories(args)
  local epoch, loaded, bytes = args.epoch, {}, 0
  local vectors, may_be_expired = keys.vectors(args.generation, epoch), has_expired_memories(epoch)
  for i, version in ipairs(args.versions) do
    local rows = call('HGET', vectors, version)
    local record = (rows or args.unembedded) and records.stored(epoch, version)
    if record and records.kind_of(record) ~= 'd' and not (may_be_expired and records.is_expired(epoch, version)) then
      table.insert(loaded, { version, record, rows })
      bytes = bytes + #record + #(rows or '')
      if bytes > LOADED_BYTES then return { loaded, i } end
    end
  end
  return { loaded, #args.versions }
end

-- What an index lacks: how many memories, and the newest live versions among them on each queue.
function operations.gaps(args)
  local epoch, of_documents = args.epoch, args.log == 'passages'
  local has_documents, may_be_expired = call('EXISTS', keys.documents(epoch)) == 1, has_expired_memories(epoch)
  local gaps = { embedded.count_missing(args.generation, epoch, of_documents and 'd' or 'f') }
  local function note(version, versions)
    if (has_documents and records.text_length(epoch, version) > 0) ~= of_documents then return end
    if may_be_expired and records.is_expired(epoch, version) then
      gaps[1] = gaps[1] - 1
    else
      table.insert(versions, version)
    end
  end
  for _, name in ipairs(queues.OF_REVISIONS) do
    local queue, versions = queues.of_revision(args.generation, name), {}
    if name ~= 'bulk' or gaps[1] <= args.most_from_bulk then
      local most = name == 'embed' and MOST_GAPS or base.PAGE
      local newest = call('ZRANGE', keys.waiting(queue, epoch), 0, most - 1, 'REV')
      for _, items in ipairs { newest, queues.held_items(queue, epoch) } do
        for _, version in ipairs(items) do note(version, versions) end
      end
    end
    table.insert(gaps, versions)
  end
  return gaps
end

-- A page of passages, from position `first` of the first version. It answers for as many versions as fit:
-- false if that version is not searchable, else its record, its number of passages, cuts and vectors.
function operations.passages(args)
  local loaded, room, first = {}, base.PAGE, args.first
  for i, version in ipairs(args.versions) do
    local view, document = passages.searchable(args.generation, args.epoch, version)
    local record, cuts, rows = view and records.live(args.epoch, document), {}, {}
    for position = first, math.min(record and view.total or 0, first + room) - 1 do
      local digest, cut = passages.at(view, position)
      table.insert(cuts, cut)
      table.insert(rows, call('HGET', view.key, digest))
    end
    loaded[i] = record and { record, view.total, cuts, table.concat(rows) } or false
    room, first = room - #cuts, 0
    if room == 0 then break end
  end
  return loaded
end

-- How many of a scope's memories the active revision has yet to embed, and how many of those are parked.
function operations.unembedded(args)
  local epoch, generation = scopes.epoch_of(args.scope), slots.state.active.generation
  if not epoch then return { 0, 0 } end
  local unembedded = embedded.count_missing(generation, epoch, 'f') + embedded.count_missing(generation, epoch, 'd')
  return { unembedded, queues.backlog(queues.of_revision(generation, 'parked'), epoch) }
end

return {}, operations

-- The upgrade from format 1. upgrade.py reads a page of records, converts them, and saves them.
--
-- While it lasts, no other operation runs, for this release or the last. Its cursor is in Redis, and a page is
-- saved only if the cursor has not moved, so any number of processes may take part, and any of them may die.

local base = require 'base'
local changes = require 'changes'
local counts = require 'counts'
local embedded = require 'embedded'
local format = require 'format'
local keys = require 'keys'
local queues = require 'queues'
local records = require 'records'
local scopes = require 'scopes'
local slots = require 'slots'

-- A run of 2,048 base64 characters, wrapped or not, covers one of the probes.
local PROBE, PROBE_EVERY = '^' .. ('[%w+/\r\n]'):rep(128), 1900

local call = redis.call
local operations = {}

local function cursor() return call('GET', keys.upgrade()) or '["-","0"]' end

-- Returns the cursor, the cursor after the page or '' at the end, and each memory's epoch, version and record.
function operations.read()
  if not format.is_outdated() then return false end
  format.begin_upgrade()
  local page, from, after = {}, unpack(cjson.decode(cursor()))
  from, after = scopes.walk(keys.ids, from, after, function(epoch, version)
    local record = records.stored(epoch, version)
    table.insert(page, { epoch, version, record })
    return 2 + #record / 2048 + records.text_length(epoch, version) / 4096
  end)
  return { cursor(), from and cjson.encode { from, after } or '', page }
end

local function embed_again(epoch, version)
  for _, generation in ipairs(slots.live_generations()) do
    if call('HDEL', keys.vectors(generation, epoch), version) == 1 then
      counts.add('embedded:' .. generation, -1)
      changes.log(generation, epoch, 'f', version)
      queues.enqueue(queues.of_revision(generation, 'embed'), epoch, version)
      call('DEL', keys.caught_up())
    end
  end
end

local function may_hold_base64(text)
  for at = 1, #text, PROBE_EVERY do
    if text:find(PROBE, at) then return true end
  end
  return text:find(';base64,', 1, true)
end

-- Format 1 cut passages from pasted images too. The passages of the prose keep their vectors.
local function cut_again(epoch, version)
  for _, generation in ipairs(slots.live_generations()) do
    if base.rename(keys.passages(generation, epoch, version), keys.spare_passages(generation, epoch, version)) then
      counts.add('embedded:' .. generation, 0 - call('HDEL', keys.embedded_documents(generation, epoch), version))
      changes.log(generation, epoch, 'd', version)
      embedded.dequeue(generation, epoch, version)
      queues.enqueue(queues.of_revision(generation, 'bulk'), epoch, version)
      call('DEL', keys.caught_up())
    end
  end
end

local function unpark(epoch, version)
  for _, generation in ipairs(slots.live_generations()) do
    local parked = queues.of_revision(generation, 'parked')
    if call('ZSCORE', keys.waiting(parked, epoch), version) then
      queues.dequeue(parked, epoch, version)
      queues.enqueue(queues.of_revision(generation, 'embed'), epoch, version)
      call('DEL', keys.caught_up())
    end
  end
end

function operations.save(args)
  if not format.is_outdated() or cursor() ~= args.cursor then return end
  for _, item in ipairs(args.items) do
    local epoch, version, is_long, was_unreadable = unpack(item)
    local record, body = records.with_place(base.next_raw_value(), version), base.next_raw_value()
    call('HSET', keys.records(epoch), version, record)
    call('ZADD', keys.listing(epoch), 0, records.listing_entry(record, version))
    if body ~= '' then call('HSET', keys.bodies(epoch), version, body) end
    if is_long then embed_again(epoch, version) end
    if records.kind_of(record) == 'd' and may_hold_base64(call('GET', keys.text(epoch, version)) or '') then
      cut_again(epoch, version)
    end
    if was_unreadable then unpark(epoch, version) end
  end
  if args.next_cursor ~= '' then return call('SET', keys.upgrade(), args.next_cursor) end
  call('DEL', keys.upgrade())
  format.end_upgrade()
end

return {}, operations

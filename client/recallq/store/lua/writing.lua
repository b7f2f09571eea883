-- Storing a page of memories, and queueing them for every live revision. staging.lua decides when.
--
-- A page has `entries`, one for each memory, and their raw values. writing.py describes an entry.

local celery_results = require 'celery_results'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local keys = require 'keys'
local passages = require 'passages'
local queues = require 'queues'
local records = require 'records'
local removal = require 'removal'
local slots = require 'slots'

local LONG_DOCUMENT = 65536 -- bytes; anything longer is bulk work, however it was sent

local call = redis.call
local writing = {}

-- Hands what a revision has embedded of a memory on to its new version. Returns whether that is everything.
local function carry_over_vectors(generation, epoch, old, new, edit)
  local value = call('HGET', embedded.key(generation, epoch, new.kind), old.version)
  local same_content = records.content_of(old.record) == records.content_of(new.record)
  if new.kind == 'd' then passages.carry_over(generation, epoch, old.version, new.version, value, edit) end
  if value and same_content then
    embedded.set(generation, epoch, new.kind, new.version, value)
  elseif not value and (same_content or new.kind == 'd') then
    call('DEL', keys.caught_up()) -- A switch must not take this for a new write, which it need not wait for.
  end
  return value and same_content
end

local function store(epoch, entry, new, apart)
  call('ZADD', keys.ids(epoch), new.version, entry.id)
  call('HSET', keys.records(epoch), new.version, new.record)
  call('ZADD', keys.listing(epoch), 0, records.listing_entry(new.record, new.version))
  if new.kind == 'd' then
    call('ZADD', keys.documents(epoch), new.version, new.version)
    call('SETRANGE', keys.incoming_text(epoch), 0, apart)
    call('RENAME', keys.incoming_text(epoch), keys.text(epoch, new.version))
    counts.add('document_bytes', entry.text_bytes)
    counts.add('documents', 1)
  elseif apart ~= '' then
    call('HSET', keys.bodies(epoch), new.version, apart)
  end
  if entry.pinned then call('ZADD', keys.pinned(epoch), new.version, new.version) end
  if entry.expires then call('ZADD', keys.expiries(epoch), entry.expires, new.version) end
  counts.add('memories', 1)
end

local function write(epoch, entry, queue, record, apart)
  local kind = records.kind_of(record)
  if kind == 'd' then clock.next_version() end -- Kept free for its interim version: see passages.lua.
  local new = { kind = kind, version = clock.next_version() }
  local old = { version = records.version_of(epoch, entry.id) }
  old.record = old.version and entry.version ~= '' and records.stored(epoch, old.version) -- unless it had expired
  new.record = records.with_place(record, new.version, old.record)

  if kind == 'd' and entry.text_bytes > LONG_DOCUMENT then queue = 'bulk' end
  local same_kind = old.record and records.kind_of(old.record) == kind
  for _, generation in ipairs(slots.live_generations()) do
    if not (same_kind and carry_over_vectors(generation, epoch, old, new, entry.edit)) then
      queues.enqueue(queues.of_revision(generation, queue), epoch, new.version)
    end
  end
  if old.record and entry.stays_selected then records.link_successor(epoch, old.version, new.version) end
  if old.version then removal.remove(epoch, old.version) end
  store(epoch, entry, new, apart)
  if records.is_retired(record) then celery_results.withdraw(epoch) end
end

function writing.apply(epoch, page, next_value)
  for _, entry in ipairs(page.entries) do
    if entry.changed then
      local record, apart = next_value(), next_value()
      if entry.offset then
        call('SETRANGE', keys.incoming_text(epoch), entry.offset, apart)
      else
        write(epoch, entry, page.queue, record, apart)
      end
    end
  end
  removal.refresh_expiry(epoch)
end

return writing

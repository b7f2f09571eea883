-- One stored memory. A record is a header, and then the memory's fields as JSON:
--
--   1      its kind: f, s or d
--   2-17   a digest of what gets embedded
--   18     r if it is a retired fact, or else -
--   19-52  its place in the listing: 18 digits for `created_at`, then the version that gave it that time
--
-- A skill's body and a document's text are stored apart. records.py writes all but the last 16 digits.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'

-- A link to a successor is kept for one to two periods, which is longer than any job and its outcome.
local SUCCESSOR_PERIOD_MS = 30 * 60 * 1000

local call = redis.call
local records = { DIGEST = 16, HEADER = 52 }

function records.kind_of(record) return record:sub(1, 1) end

-- Two records with the same content have the same vectors.
function records.content_of(record) return record:sub(1, 17) end

function records.is_retired(record) return record:sub(18, 18) == 'r' end

function records.place_of(record) return record:sub(19, 52) end

-- Completes a record from Python. A memory keeps its place for as long as it keeps its `created_at`.
function records.with_place(record, version, old_record)
  local stays = old_record and old_record:sub(19, 36) == record:sub(19, 36)
  return record:sub(1, 36) .. (stays and old_record:sub(37, 52) or version) .. record:sub(37)
end

function records.listing_entry(record, version)
  return records.place_of(record) .. records.kind_of(record) .. version
end

-- The place, the kind and the version.
function records.split_listing_entry(entry) return entry:sub(1, 34), entry:sub(35, 35), entry:sub(36) end

-- The current version of the memory in that place, however it has been edited.
function records.version_at(epoch, place)
  local entry = call('ZRANGE', keys.listing(epoch), '(' .. place, '(' .. place .. '~', 'BYLEX')[1]
  return entry and select(3, records.split_listing_entry(entry))
end

function records.stored(epoch, version) return call('HGET', keys.records(epoch), version) end

function records.is_expired(epoch, version)
  local expiry = call('ZSCORE', keys.expiries(epoch), version)
  return expiry and tonumber(expiry) <= clock.now
end

-- Every read for a user goes through here, so an expired memory is not served while it waits for the sweep.
-- A skill's body follows its JSON, after a line break.
function records.live(epoch, version)
  local record = not records.is_expired(epoch, version) and records.stored(epoch, version)
  local body = record and records.kind_of(record) == 's' and call('HGET', keys.bodies(epoch), version)
  return body and record .. '\n' .. body or record
end

function records.version_of(epoch, id)
  local score = call('ZSCORE', keys.ids(epoch), id)
  return score and base.digits(score)
end

function records.live_version_of(epoch, id)
  local version = records.version_of(epoch, id)
  return version and not records.is_expired(epoch, version) and version
end

function records.text_length(epoch, version) return call('STRLEN', keys.text(epoch, version)) end

-- The hashes that link versions to their successors, older first, and when the newer one goes.
function records.successor_keys(epoch)
  local period = math.floor(clock.now / SUCCESSOR_PERIOD_MS)
  return { keys.successors(epoch, period - 1), keys.successors(epoch, period) }, (period + 2) * SUCCESSOR_PERIOD_MS
end

-- Lets `new` stand for `old` in the outcomes of jobs. Each version of such a series points to its first, and
-- `#FIRST` to its latest, so finding that takes two steps however long the series is.
function records.link_successor(epoch, old, new)
  local hashes, expiry = records.successor_keys(epoch)
  local first = call('HGET', hashes[2], old) or old
  call('HSET', hashes[2], old, first, new, first, '#' .. first, new)
  call('PEXPIREAT', hashes[2], expiry)
end

-- The version whose record now stands for this one.
function records.successor_of(epoch, version)
  if call('HEXISTS', keys.records(epoch), version) == 1 then return version end
  if call('SISMEMBER', keys.interim(epoch), version) == 1 then return base.digits(version + 1) end
  for _, hash in ipairs((records.successor_keys(epoch))) do
    local first = call('HGET', hash, version)
    version = first and call('HGET', hash, '#' .. first) or version
  end
  return version
end

return records

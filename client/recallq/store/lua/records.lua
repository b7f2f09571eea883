-- One stored memory. A record is a letter for its kind, a digest of what gets embedded, and JSON.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'

local call = redis.call
local records = { DIGEST = 16, HEADER = 17 }

function records.kind_of(record) return record:sub(1, 1) end

function records.stored(epoch, version) return call('HGET', keys.records(epoch), version) end

-- Every read goes through here, so an expired memory is not served while it waits for the sweeper.
function records.live(epoch, version)
  local expiry = call('ZSCORE', keys.expiries(epoch), version)
  if expiry and tonumber(expiry) <= clock.now then return false end
  return records.stored(epoch, version)
end

function records.version_of(epoch, id)
  local score = call('ZSCORE', keys.ids(epoch), id)
  return score and base.digits(score)
end

-- The version that now stands for this one, after any writes that left its text alone.
function records.successor_of(epoch, version)
  local successor = call('GET', keys.successor(epoch, version))
  if successor then return records.successor_of(epoch, successor) end
  return version
end

function records.text_length(epoch, version) return call('STRLEN', keys.text(epoch, version)) end

return records

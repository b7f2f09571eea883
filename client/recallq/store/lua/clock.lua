-- Redis's time, read once a call, and the versions that follow it.

local base = require 'base'
local keys = require 'keys'

local call = redis.call
local time = call('TIME')

local clock = {
  now = time[1] * 1000 + math.floor(time[2] / 1000), -- in milliseconds
  microseconds = time[1] * 1000000 + time[2],
}

-- Orders what happens within one call.
function clock.tick()
  clock.microseconds = clock.microseconds + 1
  return clock.microseconds
end

-- Follows the clock, so that not even a Redis restored from a backup gives out a version twice.
function clock.next_version()
  local version = base.digits(math.max(clock.tick(), (call('GET', keys.version()) or 0) + 1))
  call('SET', keys.version(), version)
  return version
end

-- A page of the members of a sorted set whose time has come.
function clock.due(key) return call('ZRANGE', key, '-inf', clock.now, 'BYSCORE', 'LIMIT', 0, base.PAGE) end

return clock

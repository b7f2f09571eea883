-- The store's format. It is recorded by the first write, and checked by every call.

local base = require 'base'
local keys = require 'keys'

local FORMAT = '2'
local UPGRADING = '2 (being upgraded from 1)' -- The last release quotes this when it refuses the store.

local call = redis.call
local format = {}
local stored = call('GET', keys.format())

function format.is_outdated() return stored == '1' or stored == UPGRADING end

function format.check()
  if stored and stored ~= FORMAT and not format.is_outdated() then
    base.refuse('Unavailable', 'this Redis holds store format ' .. stored .. '; upgrade recallq to read it')
  end
end

function format.mark()
  if not stored then call('SET', keys.format(), FORMAT) end
end

function format.begin_upgrade() call('SET', keys.format(), UPGRADING) end

function format.end_upgrade() call('SET', keys.format(), FORMAT) end

return format

-- The store's format. It is recorded by the first write, and checked by every call.

local base = require 'base'
local keys = require 'keys'

local FORMAT = '1'

local format = {}
local stored = redis.call('GET', keys.format())

function format.check()
  if stored and stored ~= FORMAT then
    base.refuse('Unavailable', 'this Redis holds store format ' .. stored .. '; upgrade recallq to read it')
  end
end

function format.mark()
  if not stored then redis.call('SET', keys.format(), FORMAT) end
end

return format

-- Whether Redis has room for more. Writing and embedding stop short of `maxmemory`, and leave the rest to turns.

-- The share of `maxmemory` at which each stops. An import stops before other writes do, and embedding goes on
-- after the writes that it serves have stopped.
local SHARES = { bulk_write = 0.80, bulk = 0.85, write = 0.90, embed = 0.93 }

local room, operations = {}, {}
local info = redis.pcall('INFO', 'memory')

-- A hosted Redis may refuse INFO, or leave a figure out.
local function figure(name) return type(info) == 'string' and tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end

local function used_bytes() return figure('used_memory') - figure('mem_not_counted_for_evict') end

local function spare_bytes(purpose, limit) return SHARES[purpose] * limit - used_bytes() end

function room.has(purpose, bytes)
  local limit = figure('maxmemory')
  if limit == 0 or spare_bytes(purpose, limit) >= (bytes or 0) then return true end
  return purpose == 'embed' and used_bytes() > limit -- Turns are refused already, so waiting would save nothing.
end

function operations.has(args) return room.has(args.purpose) end

-- Without `maxmemory`, the machine's memory is the limit.
function operations.spare_bytes(args)
  local limit = figure('maxmemory') > 0 and figure('maxmemory') or figure('total_system_memory')
  return limit > 0 and spare_bytes(args.purpose, limit)
end

return room, operations

-- Whether Redis has room for more. Writing and embedding stop short of `maxmemory`, and leave the rest to turns.

-- The share of `maxmemory` at which each stops. An import stops before other writes do, and embedding goes on
-- after the writes that it serves have stopped. Before any of that, busy scopes stop keeping old results.
local SHARES = { kept_jobs = 0.75, bulk_write = 0.80, bulk = 0.85, flood = 0.85, write = 0.90, embed = 0.93 }

local room, operations = {}, {}
local info = redis.pcall('INFO', 'memory')

-- A hosted Redis may refuse INFO, or leave a figure out.
local function figure(name) return type(info) == 'string' and tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end

local function used_bytes() return figure('used_memory') - figure('mem_not_counted_for_evict') end

local function spare_under(purpose, limit) return SHARES[purpose] * limit - used_bytes() end

-- Infinite if Redis has no limit, or does not tell it.
function room.spare_bytes(purpose)
  local limit = figure('maxmemory')
  -- Past the limit turns are refused already, so holding back what `embed` has accepted would save nothing.
  if limit == 0 or purpose == 'embed' and used_bytes() > limit then return math.huge end
  return spare_under(purpose, limit)
end

function room.has(purpose, bytes) return room.spare_bytes(purpose) >= (bytes or 0) end

function operations.has(args) return room.has(args.purpose) end

-- Without `maxmemory`, the machine's memory is the limit.
function operations.spare_bytes(args)
  local limit = figure('maxmemory') > 0 and figure('maxmemory') or figure('total_system_memory')
  return limit > 0 and spare_under(args.purpose, limit)
end

return room, operations

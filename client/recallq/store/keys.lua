-- The key layout, and what every operation shares. The .lua files of this folder are joined into one
-- script. ARGV is the key prefix, the operation, its arguments as JSON, then any raw values.
--
-- No key holds a scope or an id. A scope's keys lie under its random epoch, a revision's under the
-- generation it got when it became live, and a memory is known by its version.

local FORMAT = '1'
local PAGE = 1000 -- the most items that one call walks, so that nobody else waits long
local PAGE_BYTES = 8 * 1024 * 1024
local KEPT_MS = 15 * 60 * 1000 -- how long a turn's outcome outlives its deadline

local call = redis.call
local operations = {}

local function key(...) return ARGV[1] .. ':' .. table.concat({ ... }, ':') end
local function scope_key(epoch, ...) return key('s', epoch, ...) end
local function revision_key(generation, ...) return key('r', generation, ...) end

local raw_values_read = 0
local function next_raw_value()
  raw_values_read = raw_values_read + 1
  return ARGV[3 + raw_values_read]
end

-- Raises the recallq error of that name. Lua does not roll back: refuse before the first write.
local function refuse(name, message) error(redis.error_reply('RECALLQ ' .. name .. ' ' .. message)) end

-- Lua would print a large number with an exponent.
local function digits(number) return string.format('%.0f', number) end

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local microseconds = clock[1] * 1000000 + clock[2]

-- Orders what happens within one call.
local function tick()
  microseconds = microseconds + 1
  return microseconds
end

-- Follows the clock, so that not even a Redis restored from a backup gives out a version twice.
local function next_version()
  local version = digits(math.max(tick(), (call('GET', key('version')) or 0) + 1))
  call('SET', key('version'), version)
  return version
end

local function epoch_of(scope) return call('HGET', key('epochs'), scope) end

local function jobs_of(scope) return key('jobs', redis.sha1hex(scope)) end

local function hash_of(name)
  local flat, hash = call('HGETALL', name), {}
  for i = 1, #flat, 2 do hash[flat[i]] = flat[i + 1] end
  return hash
end

local function lowest_score(name) return tonumber(call('ZRANGE', name, 0, 0, 'WITHSCORES')[2]) end
local function due(name) return call('ZRANGE', name, '-inf', now, 'BYSCORE', 'LIMIT', 0, PAGE) end

-- Pages through a sorted set that is scored by version. Unlike a SCAN cursor, `after` outlives a restart.
local function versions_after(name, after, limit)
  local flat = call('ZRANGE', name, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, limit, 'WITHSCORES')
  local versions = {}
  for i = 2, #flat, 2 do versions[i / 2] = digits(flat[i]) end
  return versions
end

local function count(name, amount) call('HINCRBY', key('counts'), name, digits(amount)) end
local function counted(name) return tonumber(call('HGET', key('counts'), name) or 0) end

local format = call('GET', key('format'))
if format and format ~= FORMAT then
  refuse('Unavailable', 'this Redis holds store format ' .. format .. '; upgrade recallq to read it')
end
local function mark_format()
  if not format then call('SET', key('format'), FORMAT) end
end

-- The active, building and previous profiles. Generation 0 takes writes before any profile is recorded.
local state = cjson.decode(call('GET', key('state')) or '{"active": {"generation": "0"}, "dropping": {}}')
local SLOTS = { 'active', 'building', 'previous' }

local function live_generations()
  local generations, seen = {}, {}
  for _, slot in ipairs(SLOTS) do
    local generation = state[slot] and state[slot].generation
    if generation and not seen[generation] then
      seen[generation] = true
      table.insert(generations, generation)
    end
  end
  return generations
end

-- A generation that is being dropped gets no writes, but a forget must still reach it.
local function stored_generations()
  local generations = live_generations()
  for generation in pairs(state.dropping) do table.insert(generations, generation) end
  return generations
end

-- What all files share: the call's raw values, its errors, and a few ways to read Redis.

local call = redis.call

local base = {
  PAGE = 1000, -- the most items that one call walks, so that nobody else waits long
  PAGE_BYTES = 8 * 1024 * 1024,
  KEPT_MS = 15 * 60 * 1000, -- how long a turn's outcome outlives its deadline
  -- An operation returns this to be sent again in a moment. So none may return a user's text outside a list.
  AGAIN = redis.status_reply('RECALLQ AGAIN'),
  last_steps = {}, -- functions that run once the operation has returned
}

local raw_values_read = 0

function base.next_raw_value()
  raw_values_read = raw_values_read + 1
  return ARGV[4 + raw_values_read]
end

-- Raises the recallq error of that name. Lua does not roll back: refuse before the first write.
function base.refuse(name, message) error(redis.error_reply('RECALLQ ' .. name .. ' ' .. message)) end

-- Lua would print a large number with an exponent.
function base.digits(number) return string.format('%.0f', number) end

function base.hash_of(key)
  local flat, hash = call('HGETALL', key), {}
  for i = 1, #flat, 2 do hash[flat[i]] = flat[i + 1] end
  return hash
end

function base.lowest_score(key) return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) end

-- Pages through a sorted set that is scored by version. Unlike a SCAN cursor, `after` outlives a restart.
function base.versions_after(key, after, limit)
  local flat = call('ZRANGE', key, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, limit, 'WITHSCORES')
  local versions = {}
  for i = 2, #flat, 2 do versions[i / 2] = base.digits(flat[i]) end
  return versions
end

-- Returns whether there was a key to rename.
function base.rename(from, to) return call('EXISTS', from) == 1 and call('RENAME', from, to) end

return base

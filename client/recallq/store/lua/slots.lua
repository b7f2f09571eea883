-- The active, building and previous profiles, and the generations that hold their vectors.

local keys = require 'keys'

-- Generation 0 takes writes before any profile is recorded.
local FIRST_STATE = '{"active": {"generation": "0"}, "dropping": {}}'

local state = cjson.decode(redis.call('GET', keys.state()) or FIRST_STATE)
local slots = { NAMES = { 'active', 'building', 'previous' }, state = state }

function slots.live_generations()
  local generations, seen = {}, {}
  for _, name in ipairs(slots.NAMES) do
    local generation = state[name] and state[name].generation
    if generation and not seen[generation] then
      seen[generation] = true
      table.insert(generations, generation)
    end
  end
  return generations
end

function slots.is_live(generation)
  for _, live in ipairs(slots.live_generations()) do
    if live == generation then return true end
  end
  return false
end

-- A generation that is being dropped gets no writes, but a forget must still reach it.
function slots.stored_generations()
  local generations = slots.live_generations()
  for generation in pairs(state.dropping) do table.insert(generations, generation) end
  return generations
end

return slots

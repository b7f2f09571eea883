-- Profiles and their revisions: recording the first, switching, and dropping what is no longer live.
-- A rollback is a switch to the previous profile, whose generation is still complete.

local base = require 'base'
local clock = require 'clock'
local counts = require 'counts'
local embedded = require 'embedded'
local format = require 'format'
local keys = require 'keys'
local queues = require 'queues'
local scopes = require 'scopes'
local slots = require 'slots'
local workers = require 'workers'

local call = redis.call
local revisions, operations = {}, {}

local MOMENTS = 5e6 -- microseconds

local state = slots.state

local function start_walk(generation)
  call('HSET', keys.walk(generation), 'scope', '-', 'after', 0, 'last', clock.next_version())
end

-- Visits the next page of the versions in every scope's `set`. Its cursor is in Redis, so anyone can go on.
local function walk(generation, set, visit, leave_scope)
  local from, after, last = unpack(call('HMGET', keys.walk(generation), 'scope', 'after', 'last'))
  from, after = scopes.walk(keys[set], from, after, function(epoch, version)
    if tonumber(version) < tonumber(last) then visit(epoch, version) end
  end, leave_scope)
  if not from then return call('DEL', keys.walk(generation)) end
  call('HSET', keys.walk(generation), 'scope', from, 'after', after)
end

function revisions.needs_backfill(generation) return call('EXISTS', keys.walk(generation)) == 1 end

-- Queues the memories that are older than the generation, a page ahead of the workers.
function operations.backfill(args)
  local queue = queues.of_revision(args.generation, 'bulk')
  if state.dropping[args.generation] then return false end
  if revisions.needs_backfill(args.generation) and queues.backlog(queue) < 4 * base.PAGE then
    walk(args.generation, 'ids', function(epoch, version) queues.enqueue(queue, epoch, version) end)
    return true
  end
  return false
end

local function save_state()
  call('SET', keys.state(), cjson.encode(state))
  call('DEL', keys.caught_up())
end

-- Saves the state, and starts dropping the generation of the profile that left it unless that is still live.
local function save_state_without(leaving)
  if leaving then
    local live, in_use = false, false
    for _, slot in ipairs(slots.NAMES) do
      live = live or state[slot] and state[slot].generation == leaving.generation
      in_use = in_use or state[slot] and state[slot].profile == leaving.profile
    end
    if not in_use then call('DEL', keys.audit(leaving.profile)) end
    if not live then
      state.dropping[leaving.generation] = true
      start_walk(leaving.generation)
      for _, name in ipairs(queues.OF_REVISIONS) do
        for _, part in ipairs { 'ready', 'oldest', 'held', 'leases', 'backlog' } do
          call('UNLINK', keys[part](queues.of_revision(leaving.generation, name)))
        end
      end
    end
  end
  save_state()
end

-- Deletes a page of a dropped generation. Returns whether there was one.
function revisions.drop_page()
  local generation = next(state.dropping)
  if not generation then return false end
  local finished = walk(generation, 'documents',
    function(epoch, version) embedded.drop_passages(generation, epoch, version) end,
    function(epoch) embedded.drop_scope(generation, epoch) end)
  if finished then
    state.dropping[generation] = nil
    call('HDEL', keys.counts(), 'embedded:' .. generation)
    save_state()
  end
  return true
end
operations.drop_page = revisions.drop_page

local function remember_profile(args)
  format.mark()
  call('HSET', keys.profiles(), args.slot.profile, base.next_raw_value())
  call('SADD', keys.recorded(), args.slot.profile, args.alias)
end

function operations.record_first_profile(args)
  if state.active.profile then return false end
  remember_profile(args)
  args.slot.generation = state.active.generation
  state.active = args.slot
  save_state()
  return true
end

function operations.is_recorded(args) return call('SISMEMBER', keys.recorded(), args.alias) end
function operations.profile(args) return call('HGET', keys.profiles(), args.id) end
function operations.profiles() return call('HGETALL', keys.profiles()) end
function operations.state() return cjson.encode(state) end

local function require_no_switch()
  if state.building then
    base.refuse('Conflict', 'a switch to ' .. state.building.name .. ' is under way; ' ..
      'follow it with `recallq reembed status`, or end it with `recallq reembed cancel`')
  end
end
operations.require_no_switch = require_no_switch

local function require_slot(slot, message)
  return state[slot] or base.refuse('Conflict', message)
end

local function start_building(slot, automatic)
  state.building = {
    name = slot.name, profile = slot.profile, revision = slot.revision, generation = slot.generation,
    automatic = automatic,
  }
  save_state()
end

function operations.start_switch(args)
  require_no_switch()
  local slot = args.slot
  remember_profile(args)
  if slot.profile == state.active.profile then
    state.active.name = slot.name -- At most its name is new, or where its files lie.
    return save_state()
  end
  for _, live in ipairs { state.active, state.previous } do
    if live.revision == slot.revision then slot.generation = live.generation end
  end
  if not slot.generation then
    slot.generation = base.digits(counts.add('generations', 1))
    start_walk(slot.generation)
  end
  start_building(slot, args.automatic)
end

function operations.roll_back()
  require_no_switch()
  start_building(require_slot('previous', 'there is no previous profile to roll back to'), true)
end

function operations.cancel()
  local leaving = require_slot('building', 'no switch is under way')
  state.building = nil
  save_state_without(leaving)
end

function operations.drop_previous()
  local leaving = require_slot('previous', 'there is no previous profile to drop')
  state.previous = nil
  save_state_without(leaving)
end

-- Under steady writes, some memory always lacks its vector. So once a generation is only moments behind, that
-- time is noted, and it is complete when all that came before is embedded.
local function is_complete(generation)
  local done = counts.get('embedded:' .. generation)
  if generation == state.active.generation or done >= counts.get('memories') then return true end
  if revisions.needs_backfill(generation) then return false end
  if queues.backlog(queues.of_revision(generation, 'parked')) > 0 then return false end
  -- A rollback does not wait for an import that the active revision has not got through either.
  local is_rollback = state.previous and state.previous.generation == generation
  if is_rollback and done >= counts.get('embedded:' .. state.active.generation) then return true end
  local oldest = math.min(
    queues.oldest_item(queues.of_revision(generation, 'embed')),
    queues.oldest_item(queues.of_revision(generation, 'bulk')))
  if oldest > clock.microseconds - MOMENTS then call('SET', keys.caught_up(), base.digits(clock.microseconds), 'NX') end
  return oldest > tonumber(call('GET', keys.caught_up()) or math.huge)
end

function revisions.activate_if_ready()
  local building = state.building
  if not (building and building.automatic) then return end
  for _, worker in pairs(workers.live()) do
    if not worker.loaded[building.profile] then return end
  end
  if not is_complete(building.generation) then return end
  local leaving = state.previous
  state.previous, state.active, state.building = state.active, building, nil
  save_state_without(leaving)
end
operations.activate_if_ready = revisions.activate_if_ready

function operations.activate()
  start_building(require_slot('building', 'no switch is under way'), true)
  revisions.activate_if_ready()
end

-- Up to `args.limit` random versions from each of a few random scopes: their epochs and versions.
function operations.sample(args)
  local sampled = {}
  for _, scope in ipairs(call('ZRANDMEMBER', keys.scopes(), args.scopes)) do
    local epoch, versions = scopes.epoch_of(scope), {}
    local flat = call('ZRANDMEMBER', keys.ids(epoch), args.limit, 'WITHSCORES')
    for i = 2, #flat, 2 do versions[i / 2] = base.digits(flat[i]) end
    table.insert(sampled, { epoch, versions })
  end
  return sampled
end

return revisions, operations

-- Profiles and their revisions: recording the first, switching, and dropping what is no longer live.
-- A rollback is a switch to the previous profile, whose generation is still complete.

local SILENCE_MS = 5000 -- a worker that has not reported for this long is taken for gone
local MOMENTS = 5e6 -- microseconds

local function live_workers()
  local workers = {}
  for name, report in pairs(hash_of(key('workers'))) do
    report = cjson.decode(report)
    if now - report.seen < SILENCE_MS then workers[name] = report else call('HDEL', key('workers'), name) end
  end
  return workers
end

local function walk_key(generation) return revision_key(generation, 'walk') end

local function start_walk(generation)
  call('HSET', walk_key(generation), 'scope', '-', 'after', 0, 'last', next_version())
end

-- Visits the next page of the versions in every scope's `set`. Its cursor is in Redis, so anyone can go on.
local function walk(generation, set, visit, leave_scope)
  local from, after, last = unpack(call('HMGET', walk_key(generation), 'scope', 'after', 'last'))
  local room = PAGE
  while room > 0 do
    local scope = call('ZRANGE', key('scopes'), from, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
    if not scope then return call('DEL', walk_key(generation)) end
    local epoch = epoch_of(scope)
    local versions = versions_after(scope_key(epoch, set), from == '[' .. scope and after or 0, room)
    for _, version in ipairs(versions) do
      if tonumber(version) < tonumber(last) then visit(epoch, version) end
    end
    if #versions == room then
      from, after = '[' .. scope, versions[room]
    else
      from = '(' .. scope
      if leave_scope then leave_scope(epoch) end
    end
    room = room - #versions - 1
  end
  call('HSET', walk_key(generation), 'scope', from, 'after', after)
end

local function needs_backfill(generation) return call('EXISTS', walk_key(generation)) == 1 end

-- Queues the memories that are older than the generation, a page ahead of the workers.
function operations.backfill(args)
  local queue = revision_queue(args.generation, 'bulk')
  if not state.dropping[args.generation] and needs_backfill(args.generation) and backlog(queue) < 4 * PAGE then
    walk(args.generation, 'ids', function(epoch, version) enqueue(queue, epoch, version) end)
    return true
  end
  return false
end

local function save_state()
  call('SET', key('state'), cjson.encode(state))
  call('DEL', key('caught_up'))
end

-- Saves the state, and starts dropping the generation of the profile that left it unless that is still live.
local function retire(leaving)
  if leaving then
    local live, in_use = false, false
    for _, slot in ipairs(SLOTS) do
      live = live or state[slot] and state[slot].generation == leaving.generation
      in_use = in_use or state[slot] and state[slot].profile == leaving.profile
    end
    if not in_use then call('DEL', key('audit', leaving.profile)) end
    if not live then
      state.dropping[leaving.generation] = true
      start_walk(leaving.generation)
      for _, name in ipairs(EMBEDDING_QUEUES) do
        for _, part in ipairs { 'ready', 'oldest', 'held', 'leases', 'backlog' } do
          call('UNLINK', key(revision_queue(leaving.generation, name), part))
        end
      end
    end
  end
  save_state()
end

-- Deletes a page of a dropped generation. Returns whether there was one.
function operations.drop_page()
  local generation = next(state.dropping)
  if not generation then return false end
  local finished = walk(generation, 'documents',
    function(epoch, version) drop_passages(generation, epoch, version) end,
    function(epoch) drop_scope_from_revision(generation, epoch) end)
  if finished then
    state.dropping[generation] = nil
    call('HDEL', key('counts'), 'embedded:' .. generation)
    save_state()
  end
  return true
end

local function remember_profile(args)
  mark_format()
  call('HSET', key('profiles'), args.slot.profile, next_raw_value())
  call('SADD', key('recorded'), args.slot.profile, args.alias)
end

function operations.record_first_profile(args)
  if state.active.profile then return false end
  remember_profile(args)
  args.slot.generation = state.active.generation
  state.active = args.slot
  save_state()
  return true
end

function operations.is_recorded(args) return call('SISMEMBER', key('recorded'), args.alias) end
function operations.profile(args) return call('HGET', key('profiles'), args.id) end
function operations.state() return cjson.encode(state) end

local function require_no_switch()
  if state.building then
    refuse('Conflict', 'a switch to ' .. state.building.name .. ' is under way; ' ..
      'follow it with `recallq reembed status`, or end it with `recallq reembed cancel`')
  end
end
operations.require_no_switch = require_no_switch

local function require_slot(slot, message)
  return state[slot] or refuse('Conflict', message)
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
  local recorded = call('HGET', key('profiles'), slot.profile)
  remember_profile(args)
  if slot.profile == state.active.profile then
    if recorded == call('HGET', key('profiles'), slot.profile) then refuse('Conflict', slot.name .. ' is already active') end
    state.active.name = slot.name -- Only its name is new, or where its files lie.
    return save_state()
  end
  for _, live in ipairs { state.active, state.previous } do
    if live.revision == slot.revision then slot.generation = live.generation end
  end
  if not slot.generation then
    slot.generation = digits(call('HINCRBY', key('counts'), 'generations', 1))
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
  retire(leaving)
end

function operations.drop_previous()
  local leaving = require_slot('previous', 'there is no previous profile to drop')
  state.previous = nil
  retire(leaving)
end

-- Under steady writes, some memory always lacks its vector. So once a generation is only moments behind, that
-- time is noted, and it is complete when all that came before is embedded.
local function is_complete(generation)
  local embedded = counted('embedded:' .. generation)
  if generation == state.active.generation or embedded >= counted('memories') then return true end
  if needs_backfill(generation) or backlog(revision_queue(generation, 'parked')) > 0 then return false end
  -- A rollback does not wait for an import that the active revision has not got through either.
  local is_rollback = state.previous and state.previous.generation == generation
  if is_rollback and embedded >= counted('embedded:' .. state.active.generation) then return true end
  local oldest = math.min(oldest_item(revision_queue(generation, 'embed')), oldest_item(revision_queue(generation, 'bulk')))
  if oldest > microseconds - MOMENTS then call('SET', key('caught_up'), digits(microseconds), 'NX') end
  return oldest > tonumber(call('GET', key('caught_up')) or math.huge)
end

local function activate_if_ready()
  local building = state.building
  if not (building and building.automatic) then return end
  for _, worker in pairs(live_workers()) do
    if not worker.loaded[building.profile] then return end
  end
  if not is_complete(building.generation) then return end
  local leaving = state.previous
  state.previous, state.active, state.building = state.active, building, nil
  retire(leaving)
end
operations.activate_if_ready = activate_if_ready

function operations.activate()
  start_building(require_slot('building', 'no switch is under way'), true)
  activate_if_ready()
end

-- Up to `args.limit` random versions from each of a few random scopes: their epochs and versions.
function operations.sample(args)
  local scopes = {}
  for _, scope in ipairs(call('ZRANDMEMBER', key('scopes'), args.scopes)) do
    local epoch, versions = epoch_of(scope), {}
    local flat = call('ZRANDMEMBER', scope_key(epoch, 'ids'), args.limit, 'WITHSCORES')
    for i = 2, #flat, 2 do versions[i / 2] = digits(flat[i]) end
    table.insert(scopes, { epoch, versions })
  end
  return scopes
end

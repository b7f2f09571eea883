-- Makes a write all or nothing, however many calls it takes.
--
-- Python plans a write from the versions that it has read, and sends it in pages. Each page is checked against
-- those versions. A write of one page is then applied at once. A longer one locks its scope against other
-- writes, and its pages wait in a list. The last page commits it. From then on it cannot fail: its writer
-- applies it page by page, and so does any sweep, and any call that would otherwise see a part of it.

local base = require 'base'
local clock = require 'clock'
local format = require 'format'
local keys = require 'keys'
local queues = require 'queues'
local records = require 'records'
local room = require 'room'
local scopes = require 'scopes'
local slots = require 'slots'
local writing = require 'writing'

local LOCK_MS = 10000 -- from one page to the next; after that the writer is taken for dead
local NEVER = '253402300800000' -- the year 10000, since the documented ACL does not allow PERSIST
local VECTOR_BYTES = 1024 -- about what Redis needs for one of 384 dimensions

local call = redis.call
local staging, operations = {}, {}

local function lock_key(scope) return keys.write_lock(redis.sha1hex(scope)) end
local function pages_key(scope) return keys.staged(redis.sha1hex(scope)) end

-- Applies a page of the scope's committed write. Returns whether there was one.
function staging.apply_page(scope)
  if not scopes.has_unapplied_write(scope) then return false end
  local pages = pages_key(scope)
  local function next_value() return call('LPOP', pages) end
  writing.apply(scopes.epoch_of(scope), cjson.decode(next_value()), next_value)
  if call('EXISTS', pages) == 0 then call('SREM', keys.unapplied(), scope) end
  return true
end

-- Whether a call that changes the scope must come again, because another write is under way.
function staging.must_wait(scope, token)
  local holder = call('GET', lock_key(scope))
  return staging.apply_page(scope) or holder and holder ~= token
end

-- Drops a write that has not been committed.
function staging.discard(scope) call('UNLINK', lock_key(scope), pages_key(scope)) end

-- Returns whether there was a page to apply.
function staging.sweep()
  local scope = call('SRANDMEMBER', keys.unapplied())
  return scope and staging.apply_page(scope)
end

local function is_current(epoch, entries)
  for _, entry in ipairs(entries) do
    if (epoch and records.live_version_of(epoch, entry.id) or '') ~= entry.version then return false end
  end
  return true
end

local function count_pinned(epoch)
  local pinned = 0
  for _, version in ipairs(epoch and call('ZRANGE', keys.pinned(epoch), 0, -1) or {}) do
    if not records.is_expired(epoch, version) then pinned = pinned + 1 end
  end
  return pinned
end

local function check_import(epoch, args)
  local expected = args.expected_epoch
  if expected and expected ~= epoch and expected ~= call('GET', scopes.emptied_key(args.scope)) then
    base.refuse('Conflict', 'the scope was erased during the import; run the import again to bring it back')
  end
end

-- Unlike an import, an ordinary write is accepted only if there will be room for its vectors too.
local function has_room(queue, args)
  if queue == 'bulk' then return room.has('bulk_write', args.bytes_left) end
  local vectors = 0
  for _, generation in ipairs(slots.live_generations()) do
    vectors = vectors + args.changes + queues.backlog(queues.of_revision(generation, 'embed'))
  end
  return room.has('write', args.bytes_left + vectors * VECTOR_BYTES)
end

local function check_limits(epoch, queue, args)
  local pinned = args.more_pinned > 0 and count_pinned(epoch) + args.more_pinned or 0
  if pinned > args.max_pinned then
    base.refuse('InvalidInput', 'pinned: ' .. pinned .. ' facts in one scope is over the limit of ' .. args.max_pinned)
  end
  if args.changes > 0 and not has_room(queue, args) then
    base.refuse('Unavailable', 'Redis is full, but for the room that is kept for turns; ' ..
      'raise its maxmemory, or forget or erase memories')
  end
end

local function lock(args) call('SET', lock_key(args.scope), args.token, 'PX', LOCK_MS) end

local function stage(args, encoded, page)
  local pages = pages_key(args.scope)
  call('RPUSH', pages, encoded)
  for _, entry in ipairs(page.entries) do
    if entry.changed then call('RPUSH', pages, base.next_raw_value(), base.next_raw_value()) end
  end
  lock(args)
  call('PEXPIREAT', pages, clock.now + LOCK_MS)
end

-- Takes page `args.number` of `args.pages`: its JSON is the first raw value. Returns false if the write must be
-- planned again, and otherwise true, or after the last page the scope's epoch.
function operations.write(args)
  local scope = args.scope
  if staging.must_wait(scope, args.token) then return base.AGAIN end
  local epoch = scopes.epoch_of(scope)
  check_import(epoch, args)
  local encoded = base.next_raw_value()
  local page = cjson.decode(encoded)
  local has_earlier_pages = args.number == 1 or call('EXISTS', lock_key(scope), pages_key(scope)) == 2
  if not (has_earlier_pages and is_current(epoch, page.entries)) then
    staging.discard(scope)
    lock(args) -- So that other writes cannot spoil the next plan too.
    return false
  end
  check_limits(epoch, page.queue, args)

  if args.number == 1 then staging.discard(scope) end
  if args.pages > 1 then stage(args, encoded, page) end
  if args.number < args.pages then return true end
  format.mark()
  epoch = epoch or scopes.open(scope, args.fresh_epoch)
  if args.pages == 1 then
    writing.apply(epoch, page, base.next_raw_value)
  else
    call('DEL', lock_key(scope))
    call('PEXPIREAT', pages_key(scope), NEVER)
    call('SADD', keys.unapplied(), scope)
  end
  return epoch
end

function operations.apply_page(args) return staging.apply_page(args.scope) end

function operations.abandon(args)
  if call('GET', lock_key(args.scope)) == args.token then staging.discard(args.scope) end
end

return staging, operations

-- Reading memories back: by id, or in the order of their `created_at`.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'
local records = require 'records'
local scopes = require 'scopes'
local staging = require 'staging'

local SCANNED_BYTES = 128 * 1024 -- of records, in one call
local PIECE_BYTES = 1024 * 1024

local call = redis.call
local operations = {}

local function piece_of_text(epoch, version, offset)
  return call('GETRANGE', keys.text(epoch, version), offset, offset + PIECE_BYTES - 1)
end

-- The live record. For a document also the start of its text, and what `text` needs to fetch the rest.
local function whole(epoch, version)
  local record = records.live(epoch, version)
  if not record or records.kind_of(record) ~= 'd' then return record and { record } end
  return { record, piece_of_text(epoch, version, 0), records.text_length(epoch, version), epoch, version }
end

-- Empty if that version is gone.
function operations.text(args) return { piece_of_text(args.epoch, args.version, args.offset) } end

function operations.get(args)
  if staging.apply_page(args.scope) then return base.AGAIN end
  local epoch = scopes.epoch_of(args.scope)
  local version = epoch and records.version_of(epoch, args.id)
  return version and whole(epoch, version)
end

-- What a write is planned from: the time, and a version and a record, or false, for as many of the ids as fit.
function operations.current(args)
  if staging.must_wait(args.scope, args.token) then return base.AGAIN end
  local epoch, found, bytes = scopes.epoch_of(args.scope), {}, 0
  for i, id in ipairs(args.ids) do
    local version = epoch and records.live_version_of(epoch, id)
    found[i] = version and { version, records.stored(epoch, version) }
    bytes = bytes + (version and #found[i][2] or 0)
    if bytes > PIECE_BYTES then break end
  end
  return { base.digits(clock.microseconds), found }
end

local function has_any_tag(record, wanted)
  for _, tag in ipairs(cjson.decode(record:sub(records.HEADER + 1)).tags or {}) do
    if wanted[tag] then return true end
  end
  return false
end

-- Visits the versions that pass the filters, in a page of the listing. `visit` returns the bytes that it read,
-- or nothing to stop short of that version. Returns the cursor to go on from, or false at the end.
--
-- A cursor is the last version that existed when the listing began, and then a place. An edit moves no memory,
-- and one that got its place later is left out, so each comes once.
local function scan(epoch, args, visit)
  local newest = args.cursor and args.cursor:sub(1, 16) or call('GET', keys.version())
  local after, bytes = args.cursor and args.cursor:sub(17), 0
  local entries
  if args.newest_first then
    entries = call('ZRANGE', keys.listing(epoch), after and '(' .. after or '+', '-', 'BYLEX', 'REV',
      'LIMIT', 0, base.PAGE)
  else
    entries = call('ZRANGE', keys.listing(epoch), after and '(' .. after .. '~' or '-', '+', 'BYLEX',
      'LIMIT', 0, base.PAGE)
  end
  for _, entry in ipairs(entries) do
    if bytes > SCANNED_BYTES then return newest .. after end
    local place, kind, version = records.split_listing_entry(entry)
    local passes = place:sub(-16) <= newest and kind == (args.kind or kind) and not records.is_expired(epoch, version)
    if passes and args.tags then
      local record = records.stored(epoch, version)
      passes, bytes = has_any_tag(record, args.tags), bytes + #record
    end
    if passes then
      local read = visit(version)
      if not read then return newest .. after end
      bytes = bytes + read
    end
    after = place
  end
  return #entries == base.PAGE and newest .. after
end

-- Returns up to `args.limit` memories, and a cursor if there may be more.
function operations.page(args)
  if staging.apply_page(args.scope) then return base.AGAIN end
  local epoch, page = scopes.epoch_of(args.scope), {}
  local cursor = epoch and scan(epoch, args, function(version)
    if #page == args.limit then return end
    local memory = whole(epoch, version)
    table.insert(page, memory)
    return #memory[1] + #(memory[2] or '')
  end)
  return { page, cursor }
end

-- Returns how many memories of a page pass the filters, and a cursor if there may be more.
function operations.count(args)
  if staging.apply_page(args.scope) then return base.AGAIN end
  local epoch, count = scopes.epoch_of(args.scope), 0
  if epoch and not (args.kind or args.tags) then
    return { call('ZCARD', keys.ids(epoch)) - call('ZCOUNT', keys.expiries(epoch), '-inf', clock.now), false }
  end
  local cursor = epoch and scan(epoch, args, function()
    count = count + 1
    return 0
  end)
  return { count, cursor }
end

return {}, operations

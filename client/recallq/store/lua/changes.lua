-- The change logs that workers' indexes follow. A scope has two for each revision: `memories` (facts and
-- skills) and `passages`. A log lists the versions that were embedded or removed, newest first, and each
-- call that adds to it puts a marker on top. A cursor is a marker, and a marker never repeats.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'
local passages = require 'passages'

local call = redis.call
local changes, operations = {}, {}

local LOG_LENGTH = 20000

local changed_logs = {}

function changes.log_key(generation, epoch, kind)
  return keys.log(generation, epoch, kind == 'd' and 'passages' or 'memories')
end

function changes.log(generation, epoch, kind, version)
  local log = changes.log_key(generation, epoch, kind)
  call('LPUSH', log, version)
  changed_logs[log] = true
end

table.insert(base.last_steps, function()
  for log in pairs(changed_logs) do
    if call('LPUSHX', log, '#' .. clock.next_version()) > LOG_LENGTH then call('LTRIM', log, 0, LOG_LENGTH - 1) end
  end
end)

-- Returns the newest cursor and the entries since `args.cursor`, or no entries if the log has lost it.
function operations.since(args)
  local log = keys.log(args.generation, args.epoch, args.log)
  local position = args.cursor and call('LPOS', log, args.cursor)
  return { call('LINDEX', log, 0), position and call('LRANGE', log, 0, position) or false }
end

-- A page of the versions that an index of this log should hold, once they are embedded.
function operations.versions(args)
  local epoch = args.epoch
  if args.log == 'memories' then return base.versions_after(keys.ids(epoch), args.after, 5 * base.PAGE) end
  local versions = {}
  for _, version in ipairs(base.versions_after(keys.documents(epoch), args.after, base.PAGE)) do
    local interim = passages.interim_version(epoch, version)
    if interim and passages.searchable(args.generation, epoch, interim) then table.insert(versions, interim) end
    table.insert(versions, version)
  end
  return versions
end

return changes, operations

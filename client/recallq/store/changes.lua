-- The change logs that workers' indexes follow. A scope has two for each revision: `memories` (facts and
-- skills) and `passages`. A log lists the versions that were embedded or removed, newest first, and each
-- call that adds to it puts a marker on top. A cursor is a marker, and a marker never repeats.

local LOG_LENGTH = 20000

local changed_logs = {}

local function log_of(generation, epoch, kind)
  return revision_key(generation, epoch, 'log', kind == 'd' and 'passages' or 'memories')
end

local function log_change(generation, epoch, kind, version)
  local log = log_of(generation, epoch, kind)
  call('LPUSH', log, version)
  changed_logs[log] = true
end

local function mark_changed_logs()
  for log in pairs(changed_logs) do
    if call('LPUSHX', log, '#' .. next_version()) > LOG_LENGTH then call('LTRIM', log, 0, LOG_LENGTH - 1) end
  end
end

-- Returns the newest cursor and the entries since `args.cursor`, or no entries if the log has lost it.
function operations.changes(args)
  local log = revision_key(args.generation, args.epoch, 'log', args.log)
  local position = args.cursor and call('LPOS', log, args.cursor)
  return { call('LINDEX', log, 0), position and call('LRANGE', log, 0, position) or false }
end

function operations.versions(args)
  return versions_after(scope_key(args.epoch, args.log == 'passages' and 'documents' or 'ids'), args.after, 5 * PAGE)
end

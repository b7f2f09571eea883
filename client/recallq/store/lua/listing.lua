-- Reading memories back: one, or a page of them.

local base = require 'base'
local keys = require 'keys'
local records = require 'records'
local scopes = require 'scopes'

local call = redis.call
local operations = {}

local function whole(epoch, version)
  local record = records.live(epoch, version)
  return record and { record, call('GET', keys.text(epoch, version)) }
end

function operations.get(args)
  local epoch = scopes.epoch_of(args.scope)
  local version = epoch and records.version_of(epoch, args.id)
  return version and whole(epoch, version)
end

-- Returns the memories after a version, and the version to go on from if there may be more.
function operations.page(args)
  local epoch, page, bytes = scopes.epoch_of(args.scope), {}, 0
  local versions = epoch and base.versions_after(keys.ids(epoch), args.after, args.limit + 1) or {}
  for i, version in ipairs(versions) do
    if i > args.limit or bytes > base.PAGE_BYTES then return { page, versions[i - 1] } end
    local memory = whole(epoch, version)
    if memory then
      table.insert(page, memory)
      bytes = bytes + #memory[1] + #(memory[2] or '')
    end
  end
  return { page, false }
end

return {}, operations

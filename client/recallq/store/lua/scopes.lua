-- From a scope's name to its keys, and walking through all the scopes.

local base = require 'base'
local keys = require 'keys'

local call = redis.call
local scopes, operations = {}, {}

function scopes.epoch_of(scope) return call('HGET', keys.epochs(), scope) end

function scopes.open(scope, epoch)
  call('HSET', keys.epochs(), scope, epoch)
  call('ZADD', keys.scopes(), 0, scope)
  call('SET', keys.scope_name(epoch), scope)
  return epoch
end

function scopes.has_unapplied_write(scope) return call('SISMEMBER', keys.unapplied(), scope) == 1 end

function scopes.jobs_key(scope) return keys.jobs(redis.sha1hex(scope)) end

-- Tells an import that its epoch ended because the scope fell empty, and not by an erase.
function scopes.emptied_key(scope) return keys.emptied(redis.sha1hex(scope)) end

-- Visits a page of the versions in each scope's sorted set `key_of(epoch)`, from the cursor `from` and `after`,
-- which starts as '-' and 0. `visit` may return what it cost, if that is more than one item of a page.
-- Returns the next cursor, or nothing at the end.
function scopes.walk(key_of, from, after, visit, leave_scope)
  local room = base.PAGE
  while room > 0 do
    local scope = call('ZRANGE', keys.scopes(), from, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
    if not scope then return end
    local epoch = scopes.epoch_of(scope)
    for _, version in ipairs(base.versions_after(key_of(epoch), from == '[' .. scope and after or 0, base.PAGE)) do
      room = room - (visit(epoch, version) or 1)
      if room <= 0 then return '[' .. scope, version end
    end
    if leave_scope then leave_scope(epoch) end
    from, room = '(' .. scope, room - 4
  end
  return from, after
end

function operations.page(args)
  return call('ZRANGE', keys.scopes(), '(' .. args.after, '+', 'BYLEX', 'LIMIT', 0, args.limit)
end

return scopes, operations

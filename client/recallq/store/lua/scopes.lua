-- From a scope's name to its keys.

local keys = require 'keys'

local scopes, operations = {}, {}

function scopes.epoch_of(scope) return redis.call('HGET', keys.epochs(), scope) end

function scopes.jobs_key(scope) return keys.jobs(redis.sha1hex(scope)) end

-- Tells an import that its epoch ended because the scope fell empty, and not by an erase.
function scopes.emptied_key(scope) return keys.emptied(redis.sha1hex(scope)) end

function operations.page(args)
  return redis.call('ZRANGE', keys.scopes(), '(' .. args.after, '+', 'BYLEX', 'LIMIT', 0, args.limit)
end

return scopes, operations

-- The evidence that turns leave for fitting and auditing a screen, and the rerankers' reference logits.

local base = require 'base'
local keys = require 'keys'

local call = redis.call
local operations = {}

local TRAFFIC_LENGTH = 20000
local TRAFFIC_KEPT_SECONDS = 30 * 24 * 3600
local AUDIT_SLACK = 6 -- picks that a screen may lose beyond its target, so that chance alone does not end it

-- Keeps a turn's evidence. `debt` is a one-sided cumulative sum of picks lost beyond the screen's target:
-- a good past buys no credit, so a screen that goes bad is caught as quickly as one that starts bad.
function operations.record(args)
  call('XADD', keys.traffic(args.traffic), 'MAXLEN', '~', TRAFFIC_LENGTH, '*', 'evidence', base.next_raw_value())
  call('EXPIRE', keys.traffic(args.traffic), TRAFFIC_KEPT_SECONDS)
  if not args.target then return end
  local audit = keys.audit(args.profile)
  call('HINCRBY', audit, 'selected', args.selected)
  call('HINCRBY', audit, 'kept', args.kept)
  local debt = math.max(0, (call('HGET', audit, 'debt') or 0) + args.target * args.selected - args.kept)
  call('HSET', audit, 'debt', debt)
  return debt > AUDIT_SLACK and call('HSETNX', audit, 'off', 1)
end

function operations.traffic(args)
  return call('XRANGE', keys.traffic(args.traffic), '(' .. args.after, '+', 'COUNT', base.PAGE)
end

-- The first caller's logits become the reference for that reranker.
function operations.reference_logits(args)
  call('HSETNX', keys.references(), args.reranker, base.next_raw_value())
  return call('HGET', keys.references(), args.reranker)
end

function operations.has_reference(args) return call('HEXISTS', keys.references(), args.reranker) end

return {}, operations

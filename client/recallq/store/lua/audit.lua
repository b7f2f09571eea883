-- The evidence that turns leave for fitting and auditing a screen, and the rerankers' reference logits.

local base = require 'base'
local keys = require 'keys'

local call = redis.call
local operations = {}

local TRAFFIC_LENGTH = 20000
local TRAFFIC_KEPT_SECONDS = 30 * 24 * 3600
local REMEMBERED_PICKS = 3000 -- Past it the counts are halved, so that a good past hides no bad present.
local PICKS_TO_RETURN = 300 -- over which a screen that is off must meet its target

function operations.read(args) return cjson.encode(base.hash_of(keys.audit(args.profile))) end

-- A screen is switched off when it has lost so many more picks than its target allows that chance is no
-- explanation: four standard deviations. Every turn is then scored in full, and goes on judging it.
local function judge(audit, selected, kept, target)
  local allowed = (1 - target) * selected
  if call('HEXISTS', audit, 'off') == 1 then
    if selected < PICKS_TO_RETURN then return end
    if selected - kept <= allowed then call('HDEL', audit, 'off') else call('HDEL', audit, 'selected', 'kept') end
  elseif selected - kept > allowed + 4 * math.sqrt(allowed) + 2 then
    call('HSET', audit, 'off', 1, 'turns', 0, 'selected', 0, 'kept', 0)
  elseif selected > REMEMBERED_PICKS then
    call('HSET', audit, 'selected', math.floor(selected / 2), 'kept', math.floor(kept / 2))
  end
end

function operations.record(args)
  call('XADD', keys.traffic(args.traffic), 'MAXLEN', '~', TRAFFIC_LENGTH, '*', 'evidence', base.next_raw_value())
  call('EXPIRE', keys.traffic(args.traffic), TRAFFIC_KEPT_SECONDS)
  local audit = keys.audit(args.profile)
  call('HINCRBY', audit, 'turns', 1)
  local selected = call('HINCRBY', audit, 'selected', args.selected)
  judge(audit, selected, call('HINCRBY', audit, 'kept', args.kept), args.target)
  return operations.read(args)
end

function operations.apply(args)
  local audit = keys.audit(args.profile)
  call('HSET', audit, 'fitted', base.next_raw_value())
  if call('HDEL', audit, 'off') == 1 then call('HDEL', audit, 'selected', 'kept') end
  return operations.read(args)
end

function operations.latest(args)
  return call('XREVRANGE', keys.traffic(args.traffic), '+', '-', 'COUNT', math.min(args.count, base.PAGE))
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

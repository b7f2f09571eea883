-- Makes an operation safe to send again: a repeat of a call gets the first answer, and changes nothing.

local base = require 'base'
local clock = require 'clock'
local keys = require 'keys'

-- An answer is kept for one to two periods. A client gives up on a call within a minute.
local PERIOD_MS = 90 * 1000

local call = redis.call
local answers = {}

function answers.once(id, operation, args)
  local period = math.floor(clock.now / PERIOD_MS)
  local kept = call('HGET', keys.answers(period), id) or call('HGET', keys.answers(period - 1), id)
  if kept then return cmsgpack.unpack(kept) end
  local answer = operation(args) or false
  if answer ~= base.AGAIN then
    call('HSET', keys.answers(period), id, cmsgpack.pack(answer))
    call('PEXPIREAT', keys.answers(period), (period + 2) * PERIOD_MS)
  end
  return answer
end

return answers

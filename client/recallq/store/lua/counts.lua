-- The deployment's counters. status.lua gives them to Python under names of its own.
--
--   memories, documents, document_bytes   what is stored now
--   embedded:GENERATION                   how many of the memories that revision has embedded
--   embeddings, generations               how many there have ever been
--   QUEUE:...                             finished turns and searches: see jobs.lua

local base = require 'base'
local keys = require 'keys'

local counts = {}

function counts.add(name, amount) return redis.call('HINCRBY', keys.counts(), name, base.digits(amount)) end

function counts.get(name) return tonumber(redis.call('HGET', keys.counts(), name) or 0) end

return counts

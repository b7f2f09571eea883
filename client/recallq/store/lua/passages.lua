-- A document's passages in one revision, and what an edit leaves of them.
--
-- An edit turns the passages into spares. Their vectors are reused, and until the new text is cut and embedded,
-- those that it still holds stay searchable. Indexes know them as a version of their own, the interim version,
-- which is one less than the document's. The spares' field `runs` says which they are: each run has a `first`
-- position, a `count`, and the `shift` in characters by which those passages have moved.

local base = require 'base'
local changes = require 'changes'
local clock = require 'clock'
local keys = require 'keys'
local records = require 'records'

local SEARCH_MS = 30000 -- how long a search that found interim passages has to read them

local call = redis.call
local passages = {}

local function interim_of(version) return base.digits(version - 1) end

-- A view is a list of passages: a hash's `key`, `runs` of its positions, and their `total`.
local function view_of(key, runs)
  local total = 0
  for _, run in ipairs(runs) do total = total + run.count end
  return { key = key, runs = runs, total = total }
end

local function view_of_all(key)
  return view_of(key, { { first = 0, count = tonumber(call('HGET', key, 'count') or 0), shift = 0 } })
end

local function interim_view(generation, epoch, version)
  local spare = keys.spare_passages(generation, epoch, version)
  return view_of(spare, cjson.decode(call('HGET', spare, 'runs') or '[]'))
end

local function shifted(cut, shift)
  if shift == 0 then return cut end
  for _, field in ipairs { '"start":', '"end":' } do
    cut = cut:gsub(field .. '(%d+)', function(offset) return field .. base.digits(offset + shift) end, 1)
  end
  return cut
end

-- The digest and the cut of a view's passage, counting from 0.
function passages.at(view, position)
  for _, run in ipairs(view.runs) do
    if position < run.count then
      local stored = call('HGET', view.key, run.first + position)
      return stored:sub(1, records.DIGEST), shifted(stored:sub(records.DIGEST + 1), run.shift)
    end
    position = position - run.count
  end
end

-- The position of the first passage whose `start` or `end` is past the offset.
local function first_past(view, field, offset)
  local low, high = 0, view.total
  while low < high do
    local middle = math.floor((low + high) / 2)
    local _, cut = passages.at(view, middle)
    if cjson.decode(cut)[field] > offset then high = middle else low = middle + 1 end
  end
  return low
end

-- The runs of the passages that lie wholly within the spans that an edit has kept.
local function runs_within(view, spans)
  local runs = {}
  for _, span in ipairs(spans) do
    local start, stop, shift = unpack(span)
    local from, to = first_past(view, 'start', start - 1), first_past(view, 'end', stop)
    for _, run in ipairs(view.runs) do
      local low, high = math.max(from, 0), math.min(to, run.count)
      if low < high then
        table.insert(runs, { first = run.first + low, count = high - low, shift = run.shift + shift })
      end
      from, to = from - run.count, to - run.count
    end
  end
  return runs
end

-- Hands a document's passages on to its new version. There is no `edit` if its title and text are the same.
function passages.carry_over(generation, epoch, old, new, finished, edit)
  local own, spare = keys.passages(generation, epoch, new), keys.spare_passages(generation, epoch, new)
  base.rename(keys.passages(generation, epoch, old), own)
  if not finished then base.rename(keys.spare_passages(generation, epoch, old), spare) end
  local view = interim_view(generation, epoch, new)
  if edit then
    -- Cutting goes on where it was, if the edit lies beyond all that it has read.
    if finished or tonumber(call('HGET', own, 'read') or math.huge) > edit.same_bytes then
      if call('EXISTS', spare) == 1 then
        call('UNLINK', own) -- Its vectors are among the spares too.
      elseif base.rename(own, spare) then
        view = view_of_all(spare)
      end
    end
    if view.total > 0 then
      view = view_of(spare, runs_within(view, edit.kept))
      call('HSET', spare, 'runs', cjson.encode(view.runs))
    end
  end
  if view.total > 0 then
    call('SADD', keys.interim(epoch), interim_of(new))
    changes.log(generation, epoch, 'd', interim_of(new))
  end
end

-- The document's interim version, if it has one in any revision.
function passages.interim_version(epoch, version)
  return call('SISMEMBER', keys.interim(epoch), interim_of(version)) == 1 and interim_of(version)
end

-- Takes the interim passages out of the indexes, once the document is embedded, parked or gone.
function passages.end_interim(generation, epoch, version)
  local spare, interim = keys.spare_passages(generation, epoch, version), passages.interim_version(epoch, version)
  if not interim then return call('UNLINK', spare) end
  call('PEXPIREAT', spare, clock.now + SEARCH_MS)
  changes.log(generation, epoch, 'd', interim)
end

-- What an index should hold under that version: a view and the document's version, or nothing.
function passages.searchable(generation, epoch, version)
  local finished = keys.embedded_documents(generation, epoch)
  if call('HEXISTS', finished, version) == 1 then
    return view_of_all(keys.passages(generation, epoch, version)), version
  elseif call('SISMEMBER', keys.interim(epoch), version) == 1 then
    local document = base.digits(version + 1)
    local view = interim_view(generation, epoch, document)
    if view.total > 0 and call('HEXISTS', finished, document) == 0 then return view, document end
  end
end

-- The cut that a search found under `version`, or false. `current` is that version's successor.
function passages.cut(generation, epoch, version, current, position)
  if version ~= current and passages.interim_version(epoch, current) == version then
    return select(2, passages.at(interim_view(generation, epoch, current), position)) or false
  end
  local stored = call('HGET', keys.passages(generation, epoch, current), position)
  return stored and stored:sub(records.DIGEST + 1)
end

return passages

-- The entry point. script.py wraps each other file of this folder in a function, puts those in the table
-- `files`, and appends this one.
--
-- ARGV is the key prefix, the operation as FILE.NAME, the call's id if it must run only once, its
-- arguments as JSON, and then any raw values.
-- A file returns two tables: what other files may use, and the operations that Python may call.

local exports, operations = {}, {}
local require

local function load_file(name)
  if not exports[name] then exports[name], operations[name] = files[name](require) end
  return exports[name]
end

-- A required file runs at its first use, so a call defines only the functions that it needs.
function require(name)
  return exports[name] or setmetatable({}, {
    __index = function(module, field) return setmetatable(module, { __index = load_file(name) })[field] end,
  })
end

local file, name = ARGV[2]:match('(.+)%.(.+)')
local format = load_file('format')
format.check()
if format.is_outdated() and file ~= 'upgrade' then return redis.status_reply('RECALLQ OUTDATED') end

load_file(file)
local operation, id, args = operations[file][name], ARGV[3], cjson.decode(ARGV[4])
local result
if id == '' then result = operation(args) else result = load_file('answers').once(id, operation, args) end
for _, step in ipairs(load_file('base').last_steps) do step() end
return result

-- Redis runs Lua 5.1.
std = 'lua51'
read_globals = { 'ARGV', 'cjson', 'cmsgpack', 'redis' }
max_line_length = 120
files['**/main.lua'] = { read_globals = { 'files' } }

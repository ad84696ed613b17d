#!lua
-- Runs a partition's writes and swaps its token. Redis has no rollback, so whatever could fail is checked first.
-- The first line has Redis refuse the whole script when it is out of memory or a replica.
--
-- KEYS[1] is the token. ARGV holds the expected token (empty for any), the new one, and the commands in MessagePack,
-- each {verb, index into KEYS, argument...}. In a commit, the last of them sets the token.

local held = redis.pcall('GET', KEYS[1])
if type(held) == 'table' and not held.err:find('^WRONGTYPE') then return held end
if held == ARGV[2] then return 1 end
if ARGV[1] ~= '' and held ~= ARGV[1] then return 0 end

local commands = cmsgpack.unpack(ARGV[3])
local leaves = {SET = 'string', APPEND = 'string', HSET = 'hash', HDEL = 'hash', RPUSH = 'list', ZADD = 'zset',
  UNLINK = 'none'}
local types = {}

for _, command in ipairs(commands) do
  local verb, key = command[1], KEYS[command[2]]
  command[2] = key
  if not redis.acl_check_cmd(unpack(command, 1, math.min(#command, 4))) then
    return redis.error_reply('NOPERM this user may not run ' .. verb .. ' on ' .. key)
  end
  if verb ~= 'SET' and verb ~= 'UNLINK' then
    local found = types[key] or redis.call('TYPE', key).ok
    if found ~= 'none' and found ~= leaves[verb] then return redis.error_reply('WRONGTYPE ' .. key) end
  end
  types[key] = leaves[verb]
end

for _, command in ipairs(commands) do
  redis.call(unpack(command))
end
return 1

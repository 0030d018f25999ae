-- The steps of the store in Redis. KEYS[1] is a component's root hash. ARGV starts with the parts
-- of its other keys' names that come before and after their own, and the step.
local function named(name) return ARGV[1] .. name .. ARGV[2] end
local journal = named('journal')
local ROW = '<I4c0I4c0'

-- A kind of row has one hash for each key group, which is the first byte of a key's hash.
local function group_hash(kind, group) return named(string.format('%c%02x', kind, group)) end

local function hash_of(key)
  local kind, group = string.byte(key, 1, 2)
  return kind >= 97 and group_hash(kind, group) or KEYS[1]
end

local function apply(page)
  local at = 1
  while at <= #page do
    local key, content
    key, content, at = struct.unpack(ROW, page, at)
    local hash = hash_of(key)
    if content == '' then redis.call('HDEL', hash, key) else redis.call('HSET', hash, key, content) end
  end
end

local steps = {}

-- Gives the next group and cursor, and a page of rows whose hashes lie in `range`. Kind 0 is the root.
function steps.scan(kind, group, cursor, range, page_bytes)
  kind, group, page_bytes = tonumber(kind), tonumber(group), tonumber(page_bytes)
  local first_high, first_low, last_high, last_low = struct.unpack('>I4I4I4I4', range)
  local function is_wanted(key)
    if kind == 0 or #key < 9 then return true end
    local high, low = struct.unpack('>I4I4', key, 2)
    return (high > first_high or (high == first_high and low >= first_low))
      and (high < last_high or (high == last_high and low <= last_low))
  end
  local rows, bytes = {}, 0
  while group <= string.byte(range, 9) and bytes < page_bytes do
    local found = redis.call('HSCAN', kind == 0 and KEYS[1] or group_hash(kind, group), cursor, 'COUNT', 32)
    for i = 1, #found[2], 2 do
      local key, content = found[2][i], found[2][i + 1]
      bytes = bytes + 8 + #key + #content
      if is_wanted(key) then rows[#rows + 1] = struct.pack(ROW, #key, key, #content, content) end
    end
    cursor = found[1]
    if cursor == '0' then group = group + 1 end
  end
  return { group, cursor, table.concat(rows) }
end

function steps.get(key) return redis.call('HGET', hash_of(key), key) or '' end

function steps.stage(name, page, seconds)
  redis.call('RPUSH', named(name), page)
  return redis.call('EXPIRE', named(name), seconds)
end

-- Commits `page`, or the `pages` pages that are staged under `name`. An empty count key has no count.
function steps.commit(old_header, header, count_key, old_count, count, page, name, pages)
  if redis.call('EXISTS', journal) == 1 then return { 'busy', '', '' } end
  local found_header = redis.call('HGET', KEYS[1], '') or ''
  local found_count = count_key ~= '' and redis.call('HGET', KEYS[1], count_key) or ''
  if found_header ~= old_header or found_count ~= old_count then
    return { 'refused', found_header, found_count }
  end
  if name ~= '' and redis.call('LLEN', named(name)) ~= tonumber(pages) then return { 'lost', '', '' } end
  -- A server that is out of memory refuses the first write of a script, or none.
  redis.call('HSET', KEYS[1], '', header)
  if count_key ~= '' then redis.call('HSET', KEYS[1], count_key, count) end
  apply(page)
  if name ~= '' then
    redis.call('RENAME', named(name), journal)
    redis.call('PERSIST', journal)
  end
  return { 'done', '', '' }
end

-- Applies the journal's first page, and gives how many are left. They are committed, so any task may.
function steps.drain()
  local page = redis.call('LINDEX', journal, 0)
  if page then
    apply(page)
    redis.call('LPOP', journal)
  end
  return redis.call('LLEN', journal)
end

return steps[ARGV[3]](unpack(ARGV, 4))

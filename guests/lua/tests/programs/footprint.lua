-- What programs count on beyond the manual: the usual borders, and garbage that does not pile up.

assert(#{ [2] = 1 } == 0 and #{ [20] = 1 } == 0 and #{ [1] = 1, [10] = 2 } == 1)
local set = {}
set[7], set[3], set[12] = true, true, true
assert(#set == 0)
table.insert(set, "first")
assert(set[1] == "first")
for _ = 1, 5000 do
  assert(#{ 1, 2, nil, 4, nil } == 4 and #{ 1, nil, 3, nil } ~= 0 and #{ nil, nil, 3 } == 3)
end

local backward = {}
for i = 100, 1, -1 do backward[i] = i end
assert(#backward == 100)

-- Names that were only ever looked for are not remembered without end.
local function look_for(first, last)
  for i = first, last do assert(load("return missing" .. i)() == nil) end
  collectgarbage()
  return collectgarbage("count")
end
local before = look_for(1, 2200)
assert(look_for(2201, 2600) < before + 16)

local callable = setmetatable({}, { __call = function(...) return select("#", ...) end })
callable = setmetatable({}, { __call = callable })
assert(callable(table.unpack({}, 1, 13000)) == 13002)

-- A table that becomes weak late lets go of what code has already read from it.
local late = {}
local holder = setmetatable({}, late)
local heir = setmetatable({}, { __index = holder })
local function read() return heir.item end
holder.item = {}
for _ = 1, 5000 do assert(read()) end
late.__mode = "v"
collectgarbage()
assert(holder.item == nil and read() == nil)

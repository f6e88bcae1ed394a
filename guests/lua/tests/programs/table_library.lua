-- The table and math libraries.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local list = {}
for i = 1, 5000 do table.insert(list, i) end
for i = 5000, 4, -1 do assert(table.remove(list) == i) end
table.insert(list, 1, "first")
table.insert(list, 5, 0.5)
assert(table.remove(list, 2) == 1 and table.concat(list, ",") == "first,2,3,0.5" and table.remove({}) == nil)
assert(table.concat(table.move({ 1, 2, 3, 4 }, 1, 3, 2)) == "1123")
assert(table.concat(table.move({ 1, 2, 3 }, 2, 3, 1)) == "233")
assert(table.move({ 1 }, 1, 1, 3, {})[3] == 1 and table.pack(nil, nil).n == 2 and table.unpack({ 1, 2 }, 2) == 2)
fails("position out of bounds", table.insert, list, 7, 1)
fails("wrong number of arguments to 'insert'", table.insert, list)
fails("invalid value (table) at index 2 in table for 'concat'", table.concat, { 1, {} })
fails("too many results to unpack", table.unpack, {}, 1, 1e8)

local store = { 3, 1, 2 }
local proxy = setmetatable({}, { __index = store, __newindex = store, __len = function() return #store end })
table.insert(proxy, 1, 4)
table.sort(proxy)
assert(table.concat(proxy) == "1234" and table.remove(proxy, 1) == 1 and select("#", table.unpack(proxy)) == 3)

local function check_sort(make, before)
  local values = {}
  for i = 1, 2000 do values[i] = make(i) end
  table.sort(values, before)
  before = before or function(a, b) return a < b end
  for i = 2, 2000 do assert(not before(values[i], values[i - 1])) end
end
math.randomseed(42)
check_sort(function() return math.random(100) end)
check_sort(function() return math.random() end, function(a, b) return a > b end)
check_sort(function(i) return i % 2 == 0 and -i or i / 3 end)
check_sort(function(i) return tostring(i) end)
check_sort(function(i) return { key = math.min(i, 2000 - i) } end, function(a, b) return a.key < b.key end)
fails("attempt to compare", table.sort, { 1, "x", 2 })
fails("invalid order function", table.sort, { 1, 2, 3, 4, 5 }, function() return true end)

local function same(a, b) return a == b and math.type(a) == math.type(b) end
local function round(x) return math.floor(x), math.ceil(x) end
for i = 1, 10000 do assert(same(round(i + 0.5), i) and same(math.max(i, 5000), i > 5000 and i or 5000)) end
assert(same(round(-0.5), -1) and same(round(1e100), 1e100) and same(round(3), 3) and same(select(2, round("2.5")), 3))
assert(same(math.abs(math.mininteger), math.mininteger) and same(math.abs(-0.5), 0.5))
assert(same(math.min(2, 1.0, 1), 1.0))
assert(same(math.fmod(-7, 3), -1) and same(math.fmod(7, -2.5), 2.0) and same(math.fmod(math.mininteger, -1), 0))
assert(math.modf(-3.5) == -3 and same(select(2, math.modf(math.huge)), 0.0) and same(math.sqrt(16), 4.0))
assert(math.log(8, 2) == 3 and math.log(1000, 10) == 3 and math.exp(0) == 1 and math.atan(0, -1) == math.pi)
assert(math.deg(math.pi) == 180 and math.rad(180) == math.pi and math.cos(0) + math.sin(0) + math.tan(0) == 1)
assert(same(math.tointeger(3.0), 3) and not math.tointeger(2 ^ 63) and math.ult(1, -1) and not math.type("1"))
fails("zero", math.fmod, 1, 0)
fails("interval is empty", math.random, 2, 1)
math.randomseed(7)
assert(math.random(1000) == 832 and math.random(-5, 5) == 2 and math.random(0) == -4642864493851272806)

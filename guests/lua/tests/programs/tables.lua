-- Tables whose layout changes under hot code.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local function sum(list)
  local total = 0
  for i = 1, #list do total = total + list[i] end
  return total
end
local numbers = {}
for i = 1, 1000 do numbers[i] = i end
for _ = 1, 30 do assert(math.type(sum(numbers)) == "integer") end
numbers[500] = 500.0
assert(sum(numbers) == 500500 and math.type(sum(numbers)) == "float" and math.type(numbers[499]) == "integer")
numbers[500] = "500"
assert(sum(numbers) == 500500)
numbers[500] = false
fails("arithmetic on a boolean value", sum, numbers)

local floats = {}
for i = 1, 1000 do floats[i] = i / 2 end
floats[1], floats[2] = 0 / 0, 7
assert(floats[1] ~= floats[1] and math.type(floats[2]) == "integer" and floats[1001] == nil and floats[0] == nil)

local backward, stack = {}, {}
for i = 5000, 1, -1 do backward[i] = i end
assert(#backward == 5000 and sum(backward) == 12502500)
for i = 1, 10000 do
  stack[#stack + 1] = i
  if i % 3 == 0 then stack[#stack] = nil end
end
assert(#stack == 6667)

local keys = { [1] = "one", [2 ^ 53] = "big", [0.5] = "half", [true] = "yes", [sum] = "function", [-0.0] = "zero" }
keys[("k"):rep(100)] = "long"
assert(keys[1.0] == "one" and keys[1 << 53] == "big" and keys[0.5] == "half" and keys[0] == "zero")
assert(keys[true] == "yes" and keys[sum] == "function" and keys[("kk"):rep(50)] == "long" and keys["1"] == nil)
assert(keys[nil] == nil and keys[0 / 0] == nil and math.type(next { [3.0] = 1 }) == "integer")
fails("index is nil", function() keys[nil] = 1 end)
fails("index is NaN", function() keys[0 / 0] = 1 end)
fails("invalid key to 'next'", next, keys, "absent")

local function x_of(point) return point.x end
local point = { x = 1, y = 2 }
for _ = 1, 10000 do assert(x_of(point) == 1) end
point.x = nil
assert(x_of(point) == nil)
point.z, point.x = 3, "again"
assert(x_of(point) == "again")
for i = 1, 2000 do
  local shaped = { ["field" .. i % 50] = true }
  shaped.x = i
  assert(x_of(shaped) == i)
end
for i = 1, 500 do point["extra" .. i] = i end
assert(x_of(point) == "again" and point.extra250 == 250)

-- Two names for one table.
local function write_both(a, b) a.v, a[1] = 1, 1 b.v, b[1] = 2, 2 return a.v + a[1] end
local left, right = { 0, v = 0 }, { 0, v = 0 }
for _ = 1, 10000 do assert(write_both(left, right) == 2) end
assert(write_both(left, left) == 4)

local mixed, visited = { 1, 2, 3 }, 0
for i = 1, 1000 do mixed["k" .. i], mixed[{}], mixed[i * 7 + 0.5] = i, i, i end
for key in pairs(mixed) do
  mixed[key], visited = nil, visited + 1
  if visited % 1000 == 0 then collectgarbage() end
end
assert(visited == 3003 and next(mixed) == nil)

local queue, head = {}, 1
for tail = 1, 20000 do
  queue[tail] = tail
  if tail > 10 then queue[head], head = nil, head + 1 end
end
visited = 0
for _ in pairs(queue) do visited = visited + 1 end
assert(visited == 10 and queue[19991] == 19991)

local built = { [1] = "keyed", "positional", a = 1, a = 2, b = nil, nil, 3 }
assert(built[1] == "positional" and built.a == 2 and built[3] == 3 and #built == 3)
assert(#load("return {" .. ("1,"):rep(1000) .. "...}")(1, 2) == 1002)

-- A table that escapes only on a rare path.
local kept
for i = 1, 20000 do
  local pair = { first = i, { i } }
  pair.first = pair.first + pair[1][1]
  if i == 19000 then kept = pair end
end
assert(kept.first == 38000 and kept[1][1] == 19000)

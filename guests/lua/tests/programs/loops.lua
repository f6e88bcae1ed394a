-- Numeric and generic loops, and goto, entered hot from the middle.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local function count(first, last, step)
  local n, final = 0, nil
  for i = first, last, step do n, final = n + 1, i end
  return n, final
end
local function check(first, last, step, n, final)
  local counted, reached = count(first, last, step)
  assert(counted == n and reached == final and math.type(reached or 0) == math.type(final or 0))
end
local min, max = math.mininteger, math.maxinteger
for _ = 1, 3000 do check(1, 10, 1, 10, 10) end
for _ = 1, 300 do
  check(10, 1, -3, 4, 1)
  check(1, 0, 1, 0, nil)
  check(max - 2, max, 1, 3, max)
  check(min + 2, min, -1, 3, min)
  check(min, max, max, 3, max - 1)
  check(0, min, min, 2, min)
  check(1, 3.9, 1, 3, 3)
  check(max - 1, math.huge, 1, 2, max)
  check(1, -math.huge, 1, 0, nil)
  check(1, 0 / 0, 1, 0, nil)
  check(1.0, 2, 0.25, 5, 2.0)
  check(3, 1, -1.0, 3, 1.0)
end
fails("'for' step is zero", count, 1, 2, 0)
fails("'for' limit", count, 1, {}, 1)
fails("'for' initial value", count, nil, 2, 1)

local total = 0
for i = 1, 20000 do
  total = total + i
  i = "the copy may change"
end
assert(total == 200010000)

local i, odd = 0, 0
repeat
  i = i + 1
  local done = i == 20000
  odd = odd + i % 2
until done
assert(odd == 10000)

local found
for a = 1, 200 do
  for b = 1, 200 do
    if b % 2 == 0 then goto continue end
    if a * b == 197 * 199 then found = { a, b } goto finished end
    ::continue::
  end
end
::finished::
assert(found[1] == 197 and found[2] == 199)

-- A loop with two entries.
local function tangle(n, skip)
  local steps = 0
  if skip then goto second end
  ::first:: steps = steps + 1
  ::second:: steps = steps + 2
  n = n - 1
  if n % 3 == 1 then goto first elseif n > 0 then goto second end
  return steps
end
assert(tangle(30000, false) == 70001 and tangle(30000, true) == 70000)
for n = 1, 3000 do assert(tangle(3, n % 2 == 0) == 7 + n % 2) end

local function sum(...)
  local result = 0
  for _, value in ... do result = result + value end
  return result
end
local function squares(limit, n) if n < limit then return n + 1, (n + 1) * (n + 1) end end
local list = { 1, 2, 3, 4 }
for _ = 1, 3000 do assert(sum(ipairs(list)) == 10) end
for _ = 1, 1000 do
  assert(sum(pairs(list)) == 10 and sum(next, { a = 1, b = 2 }) == 3 and sum(squares, 3, 0) == 14)
  assert(sum(next, list, 2) == 7)
  assert(sum(setmetatable({}, { __call = function(_, ...) return squares(...) end }), 2, 0) == 5)
end
assert(sum(ipairs(setmetatable({}, { __index = list }))) == 10)
assert(sum(pairs(setmetatable({}, { __pairs = function() return squares, 2, 0 end }))) == 5)
fails("attempt to call a number value", sum, 1)

-- Upvalues: sharing, freshness in loops, and changes after code has relied on them.
local function counter()
  local n = 0
  return function() n = n + 1 return n end, function(value) n = value end
end
local bump, reset = counter()
local other = counter()
for i = 1, 10000 do assert(bump() == i) end
reset(0.5)
assert(bump() == 1.5 and other() == 1)

local getters = {}
for i = 1, 3000 do
  local double = i * 2
  getters[i] = function() double = double + 1 return i, double end
end
for i, get in ipairs(getters) do
  get()
  local index, double = get()
  assert(index == i and double == 2 * i + 2)
end

do
  local n, made = 0, {}
  ::again::
  local mine = n
  made[#made + 1] = function() return mine end
  n = n + 1
  if n < 3000 then goto again end
  assert(made[1]() == 0 and made[3000]() == 2999)
end

local factor = 2
local function scale(x) return x * factor end
local total = 0
for i = 1, 20000 do
  if i == 15001 then factor = 3 end
  total = total + scale(1)
end
assert(total == 45000)

-- Even a variable that is never assigned can change through the debug library.
local fixed, spare = 1, 100
local function read() return fixed end
local function read_spare() return spare end
total = 0
for i = 1, 30000 do
  if i == 10001 then debug.setupvalue(read, 1, 10) end
  if i == 20001 then debug.upvaluejoin(read, 1, read_spare, 1) end
  total = total + read()
end
assert(total == 1110000 and fixed == 10)

local function descend(n) return n == 0 and 0 or 1 + descend(n - 1) end
for _ = 1, 1000 do assert(descend(10) == 10) end
local original = descend
descend = function() return 100 end
assert(original(10) == 101)

-- A local operand is read after the call beside it.
local position, slots = 1, {}
local function advance() position = position + 1 return 10 end
assert(position + advance() == 12)
slots[position] = advance()
assert(slots[3] == 10)

local function adder(a) return function(b) return function(c) a = a + 1 return a + b + c end end end
for i = 1, 5000 do assert(adder(i)(1)(2) == i + 4) end

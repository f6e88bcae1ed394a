-- Globals and library functions that are replaced while hot code uses them.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
LIMIT = 1
local function limit() return LIMIT end
local total = 0
for i = 1, 20000 do
  if i == 10001 then LIMIT = 2 elseif i == 15001 then rawset(_G, "LIMIT", 0.5) end
  total = total + limit()
end
assert(total == 22500)
LIMIT = nil
assert(limit() == nil)
setmetatable(_G, { __index = function(_, name) return name end, __newindex = function() error("read-only") end })
assert(limit() == "LIMIT")
fails("read-only", function() LIMIT = 1 end)
setmetatable(_G, nil)

COUNT = 0
for _ = 1, 20000 do COUNT = COUNT + 1 end
assert(COUNT == 20000)

local function magnitude(x) return math.abs(x) + ("abc"):len() end
for i = 1, 10000 do assert(magnitude(-i) == i + 3) end
local abs, len, library = math.abs, string.len, math
math.abs = function() return 0 end
assert(magnitude(-5) == 3)
string.len = function() return 1 end
assert(magnitude(-5) == 1)
math = nil
fails("attempt to index a nil value (global 'math')", magnitude, 1)
math, library.abs, string.len = library, abs, len

-- A callee changes the global between two reads.
local function disturb(i) if i == 9000 then STEP = 5 end end
STEP = 1
for i = 1, 10000 do
  local before = STEP
  disturb(i)
  assert(STEP - before == (i == 9000 and 4 or 0))
end

local function make(_ENV) return function() return value end end
local first, second = make { value = 1 }, make { other = 0, value = 2 }
for _ = 1, 10000 do assert(first() == 1) end
assert(second() == 2)

local sandbox = { x = 1 }
local chunk = load("local n = 0; for i = 1, 10000 do n = n + x; if i == 9000 then _ENV = { x = 2 } end end; return n",
  "=chunk", "t", sandbox)
assert(chunk() == 11000 and sandbox.x == 1)

for i = 1, 2000 do _G["generated" .. i] = i end
assert(generated1234 == 1234 and STEP == 5)

-- Coroutines that yield from hot loops, deep calls, protected calls, metamethods and iterators.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local yield, wrap = coroutine.yield, coroutine.wrap
local total = 0
for value in wrap(function() for i = 1, 20000 do yield(i < 15000 and i or i + 0.0) end end) do total = total + value end
assert(total == 200010000 and math.type(total) == "float")

local function walk(depth)
  if depth == 0 then return yield(1) end
  return walk(depth - 1) + walk(depth - 1)
end
local leaves = wrap(function() return "sum", walk(12) end)
leaves()
for _ = 2, 4096 do assert(leaves(2) == 1) end
assert(select(2, leaves(2)) == 8192)
fails("cannot resume dead coroutine", leaves)

local echo = wrap(function(...)
  local function loop(...) return loop(yield(select("#", ...), ...)) end
  loop(...)
end)
for i = 1, 5000 do assert(echo(table.unpack({}, 1, i % 5)) == i % 5) end

local function ask() return yield() end
local asking = setmetatable({}, { __index = ask, __newindex = ask, __add = ask, __lt = ask, __le = ask, __eq = ask,
  __concat = ask, __len = ask, __unm = ask, __call = ask })
local twin, rounds = setmetatable({}, getmetatable(asking)), 0
local driver = wrap(function()
  while true do
    asking.x = 1
    assert(asking.x + (asking + 1) + #asking + -asking + asking() == 35)
    assert(asking < 1 and 1 <= asking and asking == twin and "a" .. "b" .. asking .. "c" == "ab7")
    for value in ask do assert(value == 7) break end
    assert(select(2, pcall(ask)) == 7)
    assert(select(2, xpcall(function() error(ask()) end, function(e) return e + 1 end)) == 8)
    rounds = rounds + 1
  end
end)
while rounds < 2000 do driver(7) end

-- Many suspended in the same code, which then stops being valid.
local step = 1
local function work() local sum = 0 for _ = 1, 20 do sum = sum + step yield() end return sum end
local workers = {}
for i = 1, 1000 do workers[i] = wrap(work) end
for round = 1, 20 do
  if round == 16 then step = 0.5 end
  for _, worker in ipairs(workers) do worker() end
end
for _, worker in ipairs(workers) do assert(worker() == 17.5) end

local main, is_main = coroutine.running()
assert(is_main and not coroutine.isyieldable())
local co
co = coroutine.create(function()
  assert(coroutine.status(co) == "running" and coroutine.status(main) == "normal" and coroutine.isyieldable())
  assert(select(2, coroutine.resume(co)) == "cannot resume non-suspended coroutine")
  fails("attempt to yield across a C-call boundary", table.sort, { 1, 2, 3 }, ask)
  yield()
  error({})
end)
assert(coroutine.resume(co) and coroutine.status(co) == "suspended")
assert(type(select(2, coroutine.resume(co))) == "table" and coroutine.status(co) == "dead")
fails("attempt to yield from outside a coroutine", yield)
fails("cannot close a running coroutine", coroutine.close, main)
local function nest() return wrap(nest)() end
fails("stack overflow", nest)

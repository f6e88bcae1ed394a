-- The debug library, looking at and changing frames that are hot.
local function peek(i) if i % 5000 == 0 then return select(2, debug.getlocal(2, 2)) end end
local function holder(i)
  local unused = { i }
  return (peek(i))
end
for i = 1, 15000 do
  local seen = holder(i)
  assert(i % 5000 ~= 0 or seen[1] == i)
end

local function poke(i) if i == 15000 then assert(debug.setlocal(2, 1, 0.5) == "step") end end
local function accumulate()
  local step, total = 1, 0
  for i = 1, 20000 do
    total = total + step
    poke(i)
  end
  return total
end
assert(accumulate() == 17500)

local function captured(parameter, ...)
  local function get() return parameter end
  debug.setlocal(1, 1, "changed")
  return get(), debug.getlocal(1, -2)
end
assert(table.concat({ captured(1, "a", "b") }, " ") == "changed (vararg) b")
assert(debug.getlocal(captured, 1) == "parameter")

local function where(i) if i == 10000 then return debug.getinfo(1, "t").istailcall, debug.traceback("here") end end
local function through(i) return where(i) end
local object = {}
function object:method(i) local tail, trace = through(i) return tail, trace end
for i = 1, 10000 do
  local tail, trace = object:method(i)
  assert(i < 10000 or tail and trace:find("^here\nstack traceback:\n.*%(%.%.%.tail calls%.%.%.%).*in method 'method'"))
end

local info = debug.getinfo(holder)
assert(info.linedefined == 3 and info.lastlinedefined == 6 and info.nparams == 1 and info.nups == 1)
assert(info.what == "Lua")
assert(debug.getinfo(print).what == "C" and debug.getinfo(1, "S").what == "main" and not debug.getinfo(100))
assert(debug.getupvalue(holder, 1) == "peek" and debug.upvalueid(holder, 1) ~= debug.upvalueid(through, 1))

-- Hooks set after the code became hot.
local traced = load("local n = 0\nfor i = 1, ... do\nn = n + i\nend\nreturn n")
for _ = 1, 100 do traced(200) end
local events = {}
debug.sethook(function(_, line) if debug.getinfo(2, "f").func == traced then events[#events + 1] = line end end, "l")
traced(2)
debug.sethook()
assert(table.concat(events, " ") == "1 2 3 2 3 2 5")

events = {}
debug.sethook(function(event) events[#events + 1] = event end, "cr")
through(1)
debug.sethook()
assert(table.concat(events, ",") == "return,call,tail call,return,call" and debug.gethook() == nil)

local spinner = coroutine.create(function() while true do traced(10) end end)
debug.sethook(spinner, function() error("out of time", 0) end, "", 100000)
assert(select(2, coroutine.resume(spinner)) == "out of time")

local paused = coroutine.create(function(x) for i = 1, 10000 do x = x + 1 coroutine.yield(x) end end)
for _ = 1, 9000 do coroutine.resume(paused, 0) end
assert(select(2, debug.getlocal(paused, 1, 1)) == 9000 and debug.setlocal(paused, 1, 1, -1) == "x")
assert(select(2, coroutine.resume(paused)) == 0 and debug.traceback(paused):find("coroutine.yield"))

-- Raising and catching errors from hot code, and what the messages say.
local function risky(i)
  if i % 1000 == 0 then error({ code = i }) end
  return i, i
end
local caught = 0
for i = 1, 20000 do
  local ok, a, b = pcall(risky, i)
  if ok then assert(a == i and b == i) else caught = caught + a.code end
end
assert(caught == 210000)

-- Effects before the error stay, and those after it never happen.
local state = { before = 0, after = 0 }
local function step(x) state.before = state.before + 1 local y = x + 1 state.after = state.after + 1 return y end
assert(not pcall(function() for i = 1, 20000 do step(i < 15000 and i or nil) end end))
assert(state.before == 15000 and state.after == 14999)

local function message(source, ...) return select(2, pcall(load(source, "=chunk"), ...)) end
for source, expected in pairs {
  ["return missing.x"] = "1: attempt to index a nil value (global 'missing')",
  ["local t = {}\nt.a.b = 1"] = "2: attempt to index a nil value (field 'a')",
  ["local t = {}\nreturn t[1].x"] = "2: attempt to index a nil value (field 'integer index')",
  ["local u; (function() return #u end)()"] = "1: attempt to get length of a nil value (upvalue 'u')",
  ["local u; (function() return u.x end)()"] = "1: attempt to index a nil value (upvalue 'u')",
  ["local u; local function f() return u end; u()"] = "1: attempt to call a nil value (local 'u')",
  ["local s = {}; return 'a' .. s .. 'b'"] = "1: attempt to concatenate a table value (local 's')",
  ["return 1 +\n{}"] = "1: attempt to perform arithmetic on a table value",
  ["return 'a' + 1"] = "1: attempt to add a 'string' with a 'number'",
  ["return 'a' | 1"] = "1: attempt to perform bitwise operation on a string value (constant 'a')",
  ["('x'):nothing()"] = "1: attempt to call a nil value (method 'nothing')",
  ["('x'):rep({})"] = "1: bad argument #1 to 'rep' (number expected, got table)",
  ["string.rep()"] = "1: bad argument #1 to 'rep' (string expected, got no value)",
  ["math.floor(io.stdout)"] = "1: bad argument #1 to 'floor' (number expected, got FILE*)",
  ["local function f() error('up', 2) end\nf()"] = "2: up",
  ["local x <close> = 1"] = "1: variable 'x' got a non-closable value",
} do
  assert(message(source) == "chunk:" .. expected, message(source))
end
assert(message("error('bare', 0)") == "bare" and message("error()") == nil and message("error(1)") == 1)
assert(message("assert(false, 'why')") == "chunk:1: why" and select("#", assert(1, 2, 3)) == 3)

-- A handler sees the frames that raised the error, inlined or not.
local function inner(x) local doubled = x * 2 return doubled + (x < 10000 and 0 or nil) end
local function outer(x) return (inner(x)) end
local function handler()
  return { name = debug.getinfo(2, "n").name, value = select(2, debug.getlocal(2, 2)), caller = debug.getinfo(3).func }
end
for i = 1, 10000 do
  local ok, report = xpcall(outer, handler, i)
  assert(ok == (i < 10000))
  assert(ok or report.name == "inner" and report.value == 20000 and report.caller == outer)
end

local function nest(n) if n == 0 then error("deep", 0) end error(select(2, pcall(nest, n - 1)) .. ".", 0) end
assert(select(2, pcall(nest, 100)) == "deep" .. ("."):rep(100))
assert(not xpcall(error, error) and select(3, pcall(pcall, error, "x")) == "x")

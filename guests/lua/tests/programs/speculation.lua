-- Each loop gets hot, and then something changes that compiled code has taken for granted.
local N = 200
local function check(name, expected, body)
  local actual = body()
  assert(actual == expected, name .. " gives " .. tostring(actual))
end

check("string methods", 33684, function()
  local mt, s = getmetatable(""), 0
  local old = mt.__index
  for i = 1, N do
    if i == 60 then string.len = function() return 100 end end
    if i == 90 then mt.__index = { len = function() return 1000 end } end
    if i == 120 then mt.__index = function() return function() return 5 end end end
    if i == 150 then debug.setmetatable("", { __index = { len = function() return 7 end } }) end
    s = s + ("abc"):len()
  end
  debug.setmetatable("", mt) mt.__index = old
  return s
end)

check("number metatable", 101198, function()
  local v, s = setmetatable({}, { __add = function() return 1 end, __lt = function() return true end }), 0
  for i = 1, N do
    if i == 100 then debug.setmetatable(0, { __add = function() return 1000 end, __lt = function()
    return false end }) end
    s = s + (i + v) + (i < v and 1 or 0)
  end
  debug.setmetatable(0, nil) return s
end)

check("upvaluejoin", 2752, function()
  local a, b = 1, 50
  local function f() return a end
  local function g() return b end
  local s = 0
  for i = 1, N do if i == 100 then debug.upvaluejoin(f, 1, g, 1) end
    if i == 150 then debug.setupvalue(g, 1, 3) end s = s + f() end
  return s
end)

check("setlocal", 19891.0, function()
  local function poke(i) if i % 70 == 0 then debug.setlocal(2, 2, 0.5) end end
  local function f(i) local x = i poke(i) return x end
  local s = 0 for i = 1, N do s = s + f(i) end return s
end)

check("weak field", true, function()
  local w, n = setmetatable({}, { __mode = "v" }), 0
  w.x = {}
  while w.x do n = n + 1 local junk = { n } end
  return true
end)

check("finalizer loop", true, function()
  local done = false
  setmetatable({}, { __gc = function() done = true end })
  repeat local u = {} until done
  return true
end)

check("gc changes global", true, function()
  flag = false
  setmetatable({}, { __gc = function() flag = true end })
  while not flag do local s = { 1, 2 } end
  return true
end)

check("late gc", 101, function()
  local n, mt = 0, { __index = {} }
  for i = 1, N do if i == 100 then mt.__gc = function() n = n + 1 end end setmetatable({}, mt) end
  collectgarbage() collectgarbage() return n
end)

check("late protect", 99101, function()
  local mt = { __index = {} } local o, s = setmetatable({}, mt), 0
  for i = 1, N do if i == 100 then mt.__metatable = 5 end
    s = s + (getmetatable(o) == 5 and 1 or 0) + (pcall(setmetatable, o, mt) and 1000 or 0) end
  return s
end)

check("late pairs", 1004, function()
  local mt = {} local o, s = setmetatable({ 1, 2 }, mt), 0
  for i = 1, N do if i == 100 then mt.__pairs = function() return next, { 7 } end end for _, v in pairs(o) do
    s = s + v end end
  return s
end)

check("env", 16971, function()
  local function f(_ENV) return x end
  local s, envs = 0, { { x = 1 }, setmetatable({}, { __index = { x = 10 } }), _G }
  x = 100
  for i = 1, N do s = s + f(envs[i // 70 + 1]) end
  local chunk = load("local s = 0 for i = 1, 200 do if i == 100 then _ENV = { x = 2 } end s = s + x end return s")
  return s + chunk()
end)

check("varargs", 46341, function()
  local function f(...) local t = table.pack(...) return t.n + select("#", ...) + #{ ... } end
  local big, s = {}, 0 for i = 1, 300 do big[i] = i end
  for i = 1, N do s = s + f(table.unpack(big, 1, i < 100 and 3 or i)) end return s
end)

check("float keys", 40251, function()
  local t, s = {}, 0
  for i = 1, N do t[i < 100 and i or i + 0.0] = i s = s + t[i] + #t end
  for i = 1, N do local ok = pcall(function() t[i < 150 and i or 0 / 0] = 1 end) s = s + (ok and 0 or 1) end
  return s
end)

check("self index", 7130, function()
  local A = {} A.__index = A
  function A:new() local o = setmetatable({}, self) self.__index = self return o end
  function A:v() return 1 end
  local B = A:new() function B:v() return 100 end
  local s = 0
  for i = 1, N do if i == 150 then B.__index = A end if i == 170 then B.v = nil end
    s = s + (i < 100 and A or B):new():v() end
  return s
end)

check("sort and gsub", 21621, function()
  local s = 0
  for i = 1, N do local t = { 3, i, 1.5, 7 } table.sort(t, function(a, b) return a > b end) s = s + t[1]
    s = s + #(("abc"):gsub(".", function(c) return i > 100 and c .. i or nil end)) end
  return s
end)

check("close", 327, function()
  local log = 0
  local mt = { __close = function(_, e) log = log * 3 % 1009 + (e and 2 or 1) end }
  local function f(i) local a <close> = setmetatable({}, mt) if i % 40 == 0 then error("e") end
    if i > 150 then coroutine.yield() end return i, 2 end
  for i = 1, N do local co = coroutine.create(f) coroutine.resume(co, i) coroutine.close(co) end
  return log
end)

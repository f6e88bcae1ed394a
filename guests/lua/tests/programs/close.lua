-- To-be-closed variables on every way out of a scope.
local log = {}
local function closer(name, action)
  return setmetatable({}, { __close = function(_, error)
    log[#log + 1] = error and name .. ":" .. error or name
    if action then action() end
  end })
end
local function logged()
  local text = table.concat(log, " ")
  log = {}
  return text
end

local function leave(how)
  local a <close> = closer "a"
  for _ in next, { 1 }, nil, closer "loop" do
    local b <close>, none <const> = closer "b", nil
    local nothing <close> = false
    if how == "break" then break elseif how == "goto" then goto out end
    if how == "return" then return logged(), none elseif how == "error" then error("e", 0) end
  end
  log[#log + 1] = "after"
  ::out::
end
for _ = 1, 3000 do
  leave()
  assert(logged() == "b loop after a")
end
for _ = 1, 500 do
  assert(leave "break" == nil and logged() == "b loop after a")
  assert(leave "goto" == nil and logged() == "b loop a")
  assert(leave "return" == "" and logged() == "b loop a")
  assert(not pcall(leave, "error") and logged() == "b:e loop:e a:e")
end

local _, final = pcall(function()
  local a <close> = closer "a"
  local b <close> = closer("b", function() error("second", 0) end)
  error("first", 0)
end)
assert(final == "second" and logged() == "b:first a:second")

local n = 0
repeat
  local captured <close> = closer "r"
  n = n + 1
until (function() return captured end)() and n == 3
assert(logged() == "r r r")

local resume = coroutine.wrap(function(...)
  local pause <close> = closer("pause", coroutine.yield)
  return ...
end)
resume(1, nil, 3)
assert(select("#", resume()) == 3 and logged() == "pause")

local suspended = coroutine.create(function()
  local held <close> = closer "held"
  pcall(function()
    local inner <close> = closer("inner", function() error("late", 0) end)
    coroutine.yield()
  end)
end)
coroutine.resume(suspended)
assert(select(2, coroutine.close(suspended)) == "late" and logged() == "inner held:late")
assert(coroutine.status(suspended) == "dead" and coroutine.close(suspended))

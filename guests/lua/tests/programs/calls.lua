-- Arguments, results, varargs, tail calls and recursion.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local function none() end
local function three() return 1, 2, 3 end
local function pass(...) return ... end
local function count(...) return select("#", ...) end
local function second(_, b) return b end
for i = 1, 5000 do
  local a, b, c, d = three()
  assert(a + b + c == 6 and d == nil)
  assert(count(none()) == 0 and count((none())) == 1 and count(three(), three()) == 4 and count(nil, nil) == 2)
  assert(second(i) == nil and second(i, 2, 3) == 2 and second(pass(i, pass(i))) == i)
  assert(#{ three(), three() } == 4 and select(-1, three()) == 3 and select(2, pass(0, i)) == i)
end

local function total(...)
  local sum = 0
  for i = 1, select("#", ...) do sum = sum + select(i, ...) end
  return sum
end
local many = {}
for i = 1, 300 do many[i] = i end
for _ = 1, 3000 do assert(total(1, 2, 3) == 6) end
assert(total() == 0 and total(table.unpack(many)) == 45150 and count(table.unpack({}, 1, 5000)) == 5000)
fails("index out of range", select, -2, 1)

local a, b, t = 1, 2, {}
for _ = 1, 10001 do a, b = b, a end
assert(a == 2 and b == 1)
t[a], a, t[b], b = "a", 10, "b", 20
assert(t[2] == "a" and t[1] == "b")
local old = t
t.x, t = 1, {}
assert(old.x == 1 and t.x == nil)

local even, odd
function even(n, ...) if n == 0 then return true, ... end return odd(n - 1, ...) end
function odd(n, ...) if n == 0 then return false, ... end return even(n - 1, ...) end
assert(even(1000000) and select(2, odd(300001, "kept")) == "kept")

local function fibonacci(n) if n < 2 then return n end return fibonacci(n - 1) + fibonacci(n - 2) end
assert(fibonacci(24) == 46368 and fibonacci(10.0) == 55)

local function depth(n) if n == 0 then return 0 end return 1 + depth(n - 1) end
assert(depth(150000) == 150000)
for _ = 1, 2 do fails("stack overflow", depth, -1) end

local function apply(f, x) return (f(x)) end
for i = 1, 10000 do assert(apply(pass, i) == i) end
local callable = setmetatable({}, { __call = function(_, x) return -x end })
local targets = { pass, math.abs, callable, function(x) return x * 2 end, none, tostring }
local expected = { 3, 3, -3, 6, nil, "3" }
for i = 1, 6000 do assert(apply(targets[i % 6 + 1], 3) == expected[i % 6 + 1]) end
assert(count(setmetatable({}, { __call = setmetatable({}, { __call = pass }) })(1)) == 3)
fails("attempt to call a nil value (local 'f')", apply)

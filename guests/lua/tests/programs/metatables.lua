-- Metamethods, and class hierarchies that change under hot code.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local Base = {}
Base.__index = Base
function Base:name() return "base" end
local Derived = setmetatable({}, Base)
Derived.__index = Derived
local object = setmetatable({}, Derived)
local function name(o) return o:name() end
local function expect(text) for _ = 1, 4000 do assert(name(object) == text) end end
expect "base"
function Base:name() return "replaced" end
expect "replaced"
function Derived:name() return "derived" end
expect "derived"
object.name = function() return "own" end
expect "own"
object.name, Derived.name = nil, nil
expect "replaced"
Derived.__index = function() return function() return "computed" end end
expect "computed"
setmetatable(object, { __index = { name = function() return "adopted" end } })
expect "adopted"
setmetatable(object, nil)
fails("attempt to call a nil value (method 'name')", name, object)

-- A metamethod that appears after its absence was relied on.
local meta, log = {}, {}
local plain, twin = setmetatable({}, meta), setmetatable({}, meta)
local function probe() plain.slot = nil return plain.missing, plain[1], #plain, plain == twin end
for _ = 1, 10000 do
  local field, item, length, equal = probe()
  assert(field == nil and item == nil and length == 0 and not equal)
end
function meta.__index(_, key) return key end
function meta.__len() return "long" end
function meta.__eq() return 1 end
rawset(meta, "__newindex", function(_, key) log[#log + 1] = key end)
local field, item, length, equal = probe()
assert(field == "missing" and item == 1 and length == "long" and equal == true and log[1] == "slot")
assert(rawlen(plain) == 0 and not rawequal(plain, twin) and rawget(plain, 1) == nil)

local Vector = {}
local function vector(x) return setmetatable({ x = x }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x) end
function Vector.__lt(a, b) return a.x < b.x end
local sum, one = vector(0), vector(1)
while sum < vector(10000) do sum = sum + one end
assert(sum.x == 10000)
assert(one <= sum and not (sum <= one), "without __le, the negation of __lt serves")

local events = { add = "+", sub = "-", mul = "*", div = "/", mod = "%", pow = "^", idiv = "//", band = "&", bor = "|",
  bxor = "~", shl = "<<", shr = ">>", concat = ".." }
for event, operator in pairs(events) do
  local operand = setmetatable({}, { ["__" .. event] = function(a, b) return type(a) .. type(b) end })
  local f = load(("local o = ...; return o # 1, 1.5 # o, 'x' # o"):gsub("#", { ["#"] = operator }))
  for _ = 1, 1500 do
    local right, left, text = f(operand)
    assert(right == "tablenumber" and left == "numbertable" and text == "stringtable")
  end
end

local order = {}
local ordered = setmetatable({}, {
  __lt = function(a) order[#order + 1] = type(a) end,
  __le = function(a) order[#order + 1] = type(a) return 0 end,
  __unm = function() return "negated" end,
  __bnot = function() return "inverted" end,
  __concat = function(a, b) return type(a) == "table" and "<" .. b .. ">" end,
  __tostring = function() return "shown" end,
  __metatable = "hidden",
})
assert(not (ordered < 1) and not (ordered > 1) and ordered <= 1 and ordered >= 1)
assert(table.concat(order, " ") == "table number table number" and -ordered == "negated" and ~ordered == "inverted")
assert("a" .. 1 .. ordered .. "b" .. 2 == "a1<b2>" and tostring(ordered) == "shown")
assert(getmetatable(ordered) == "hidden")
fails("cannot change a protected metatable", setmetatable, ordered, {})

local store = {}
local proxy = setmetatable({}, { __newindex = setmetatable({}, { __newindex = store }), __index = store })
for i = 1, 5000 do proxy[i] = i end
assert(#store == 5000 and next(proxy) == nil and proxy[77] == 77)
local cycle = {}
setmetatable(cycle, { __index = cycle })
fails("'__index' chain too long", function() return cycle.x end)

local function index(value) return value.x end
debug.setmetatable(0, { __index = function(n) return n + 1 end })
for i = 1, 5000 do assert(index(i) == i + 1) end
debug.setmetatable(0, nil)
fails("attempt to index a number value", index, 1)
